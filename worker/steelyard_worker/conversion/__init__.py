"""Conversion between protobuf messages and the tensors and dataclasses of the engine."""
