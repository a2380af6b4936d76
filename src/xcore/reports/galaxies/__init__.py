"""The report of the fits to galaxies' counts."""
