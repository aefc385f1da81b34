"""End-to-end latency and memory through the SDK, the CLI and the page, on both storage backends."""
