"""What to build: the targets, the options, and the label that names the result."""
