"""The peak of a luminosity distribution, or a limit on it."""
