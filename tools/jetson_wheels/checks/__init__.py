"""The project's own checks, with the programs that they need provided as kits."""
