"""An eye exam for encoders: tests that are marked from the percept, by judges that never saw one in training."""
