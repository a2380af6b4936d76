"""Opening and writing each kind of table file."""
