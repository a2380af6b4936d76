"""The gas around AGN, and how much of their light an instrument gets through it."""
