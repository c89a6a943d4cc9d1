"""The project's own checks and benchmark."""
