"""Mock galaxies, surveys and images with a known truth."""
