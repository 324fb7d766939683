"""Runs the real binary on loopback and points real clients at it, and at nothing else."""
