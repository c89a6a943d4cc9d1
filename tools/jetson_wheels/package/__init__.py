"""Turns what was compiled into the files that users install."""
