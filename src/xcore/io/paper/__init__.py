"""Results as a paper prints them, for LaTeX and for reports alike."""
