"""The linear likelihood, its priors and its samplers."""
