"""Handlers that create, list and revoke tokens."""

from itertools import islice
from urllib.parse import quote, urlencode

from google.protobuf.empty_pb2 import Empty

from steelyard.v1 import operations_pb2 as pb
from steelyard_service.auth.authorization import can_manage_token
from steelyard_service.rpc.context import CallContext
from steelyard_service.rpc.pagination import get_page_size
from steelyard_store.auth import tokens
from steelyard_store.auth.invitations import create_exclusive_token
from steelyard_store.event_log.journal import require_request_id


def create_token(request: pb.CreateTokenRequest, context: CallContext) -> pb.Token:
    """Create a token. Its link holds the secret in the URL fragment, which browsers do not send."""
    token = create_exclusive_token(context.journal, request, context.secret)
    fragment = {"token": token.secret}
    if len(token.session_ids) == 1:
        fragment["session"] = token.session_ids[0]
    if token.person:
        fragment["person"] = token.person
    token.link = f"{context.public_url}/#{urlencode(fragment, quote_via=quote)}"
    return token


def list_tokens(request: pb.ListTokensRequest, context: CallContext) -> pb.ListTokensResponse:
    """List the tokens that the caller can manage. A page token is the previous page's last id."""
    page_size = get_page_size(request)
    manageable_tokens = (
        token
        for token in tokens.list_tokens(context.journal, request.page_token, request.session_id)
        if can_manage_token(context.journal, context.token, token)
    )
    page = list(islice(manageable_tokens, page_size))
    has_next_page = next(manageable_tokens, None) is not None
    return pb.ListTokensResponse(tokens=page, next_page_token=page[-1].id if has_next_page else "")


def revoke_token(request: pb.RevokeTokenRequest, context: CallContext) -> Empty:
    require_request_id(request)
    tokens.revoke_token(context.journal, request.token_id)
    return Empty()
