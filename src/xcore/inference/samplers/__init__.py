"""HMC, importance sampling and UltraNest, and the checks on their draws."""
