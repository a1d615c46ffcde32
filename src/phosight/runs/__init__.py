"""Run folders: saving, migrating and loading."""
