"""The stored format, generated from proto/steelyard_store/v1 by `make stubs`."""
