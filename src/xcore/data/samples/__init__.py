"""The parts of reading a galaxy table."""
