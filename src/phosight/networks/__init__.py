"""Encoders (learned and rules), the quantiser, decoders, and the model that joins them."""
