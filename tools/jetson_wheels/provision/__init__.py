"""Turns locked downloads into kits: unpacked folders in the cache that never change."""
