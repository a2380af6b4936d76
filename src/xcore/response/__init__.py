"""From data and assumptions to W, o and m of the likelihood."""
