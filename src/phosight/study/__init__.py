"""Experiments with sighted volunteers: a folder that runs in a browser, and the analysis of their answers."""
