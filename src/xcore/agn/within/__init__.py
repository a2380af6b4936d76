"""What the cells leave out: slopes and trends within them, missing redshifts, and clustering."""
