"""The response of catalogues of detected sources (G17 eqs. 3 and 8)."""
