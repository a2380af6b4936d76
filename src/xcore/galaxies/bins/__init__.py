"""A survey split into bins, and a fit in each."""
