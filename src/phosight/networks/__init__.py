"""Neural networks that encoders, viewers and tasks are built from."""
