"""Catalogues as they are published: choosing their rows, and checking them."""
