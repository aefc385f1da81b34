"""The gRPC and HTTP transports. Errors are converted to status codes only here."""
