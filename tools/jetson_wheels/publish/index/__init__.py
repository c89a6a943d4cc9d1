"""A static, append-only package index, with one section for each target."""
