"""Messages and stubs generated from proto/steelyard/v1 by `make stubs`."""
