"""From parameters to θ, each with its prior."""
