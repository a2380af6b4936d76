"""Cosmology, spectra and published relations."""
