"""Figures of many panels, which are placed by hand."""
