"""A relation fitted straight to every galaxy's counts."""
