"""What the encoder looks at: letters, photos, labels and video."""
