"""Using a trained encoder: files, live frames and ONNX."""
