"""Finding X-ray sources, the area that they are found over, and their hosts."""
