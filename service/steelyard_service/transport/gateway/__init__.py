"""The JSON gateway: the RPCs, uploads and downloads over HTTP, and the decision page."""
