"""Measures of one picture against another."""
