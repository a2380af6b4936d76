"""The AGN's columns N_H: what a second band says of them, and what their uncertainty does."""
