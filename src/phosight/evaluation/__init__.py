"""Metrics, figures and the report of one run."""
