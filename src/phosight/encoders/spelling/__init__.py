"""Text for one patient: where each letter works best, how many fit at once, and when each is shown."""
