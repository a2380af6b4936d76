"""Mean luminosities and rates of small or undetected samples."""
