"""Settings, losses, the training loop and the run folder."""
