"""Settings, and the model that they describe."""
