"""What was measured, read and checked, and what a fit takes as known."""
