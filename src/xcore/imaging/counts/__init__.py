"""Counts in an aperture at every galaxy's position."""
