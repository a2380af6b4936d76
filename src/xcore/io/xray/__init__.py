"""X-ray images and instrument responses."""
