"""The RPCs, independent of the transport: their registry, handlers and dispatcher."""
