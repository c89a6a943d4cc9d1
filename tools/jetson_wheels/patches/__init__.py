"""The patch series: applying it to a copy of the source, and editing it with git."""
