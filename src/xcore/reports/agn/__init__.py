"""The report of the fits to detected sources."""
