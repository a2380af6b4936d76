"""Published measurements of galaxy and AGN populations."""
