"""One smooth model of accretion across mass, redshift and kind of galaxy."""
