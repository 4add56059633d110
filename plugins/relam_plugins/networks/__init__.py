"""What the torch plugins share. Only `settings` may be imported before a plugin runs."""
