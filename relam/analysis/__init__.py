"""Statistics on results: a dataset goes in and a dataset comes out."""
