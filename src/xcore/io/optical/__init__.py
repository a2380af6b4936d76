"""Photometry, stellar libraries, and the files of other SED codes."""
