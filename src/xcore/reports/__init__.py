"""From fits to one HTML page with its figures."""
