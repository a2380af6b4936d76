"""The report of `xcore population`."""
