"""The error for input that xcore cannot use."""


class InputError(ValueError):
    """A file, column or option is wrong. The message names it and gives the remedy."""
