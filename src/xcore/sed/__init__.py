"""Stellar masses, star-formation rates and colours of galaxies, from their photometry."""
