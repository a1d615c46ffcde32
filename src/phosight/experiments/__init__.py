"""Workflows over whole runs: sweep, compare and reproduce."""
