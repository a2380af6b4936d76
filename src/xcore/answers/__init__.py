"""What every analysis returns: a `Fit`, its `Estimate`s, and their one status."""
