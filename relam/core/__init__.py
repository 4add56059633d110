"""The ground floor: roles, data layouts, storage and the plugin registry."""
