"""The response of each galaxy's aperture counts (A17 eq. 21)."""
