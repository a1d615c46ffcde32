"""Workflows over whole runs: train, sweep, compare and reproduce."""
