"""`POST /v1/METHOD`: a unary RPC whose request and response are in protobuf's JSON mapping."""

import json

from google.protobuf import json_format, message_factory
from google.protobuf.message import Message
from starlette.responses import JSONResponse, Response

from steelyard.errors import InvalidArgumentError, NotFoundError
from steelyard_service.rpc.registry import SERVICE_DESCRIPTOR
from steelyard_service.transport.gateway.http_call import HttpCall

MAX_BODY_BYTES = 4 * 2**20
MAX_JSON_DEPTH = 32
MAX_PARSE_ERROR_LENGTH = 500

REQUEST_TYPES = {
    method.name: message_factory.GetMessageClass(method.input_type)
    for method in SERVICE_DESCRIPTOR.methods
    if not (method.client_streaming or method.server_streaming)
}


def call_json_rpc(http_call: HttpCall) -> Response:
    """Run the RPC that the path names. The body is read only after authentication."""
    method_name = http_call.request.path_params["method_name"]
    if method_name not in REQUEST_TYPES:
        raise NotFoundError(
            f"There is no such method. The methods are: {', '.join(REQUEST_TYPES)}."
        )
    response = http_call.dispatch_call(
        method_name, lambda: _read_request(http_call, REQUEST_TYPES[method_name])
    )
    fields = json_format.MessageToDict(response, always_print_fields_with_no_presence=True)
    return JSONResponse(fields)


def _read_request(http_call: HttpCall, request_type: type[Message]) -> Message:
    body = b"".join(http_call.iterate_body("application/json", MAX_BODY_BYTES))
    try:
        fields = json.loads(body)
        if not isinstance(fields, dict):
            raise ValueError("it must be an object")
        # Encoding rejects lone surrogates, which protobuf cannot handle.
        json.dumps(fields, ensure_ascii=False).encode()
        return json_format.ParseDict(fields, request_type(), max_recursion_depth=MAX_JSON_DEPTH)
    except (json_format.Error, ArithmeticError, RecursionError, TypeError, ValueError) as error:
        cause = str(error)[:MAX_PARSE_ERROR_LENGTH]
        raise InvalidArgumentError(
            f"The body is not a {request_type.DESCRIPTOR.name} in JSON: {cause}"
        ) from None
