"""Scripts that are copied into ONNX and LiteRT exports. They import nothing of this package."""
