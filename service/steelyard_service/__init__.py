"""The API server, and the commands that run it and its workers. Never imports torch.

Layers, highest first: `cli`, `runtime`, `transport`, `rpc`, `auth`.
"""
