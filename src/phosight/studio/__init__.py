"""The studio, a page served on this machine only."""
