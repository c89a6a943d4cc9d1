"""Runs a wheel in its target's Python: under QEMU, or natively with the GPU."""
