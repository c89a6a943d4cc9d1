"""Reading an index, and choosing a wheel from it."""
