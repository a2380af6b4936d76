"""Catalogues of detected X-ray sources, with their area curves."""
