"""Errors, size bounds and file plumbing that every layer shares."""
