"""One function per RPC. Each takes an authorized request and its context, and returns the response.

The `.proto` files document the requests and responses.
"""
