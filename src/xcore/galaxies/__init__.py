"""Luminosity distributions of galaxy samples (Aird, Coil & Georgakakis 2017, A17)."""
