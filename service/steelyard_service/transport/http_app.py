"""The routes of the HTTP port: probes, metrics, the JSON gateway and the decision page."""

import mimetypes
from collections.abc import Callable
from functools import partial

from anyio import CapacityLimiter, to_thread
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from steelyard.errors import Error, UnavailableError
from steelyard_service.rpc.dispatcher import Dispatcher
from steelyard_service.rpc.metrics import create_store_down_registry
from steelyard_service.transport.gateway.downloads import download_file
from steelyard_service.transport.gateway.http_call import (
    HttpCall,
    create_error_response,
    get_http_status,
)
from steelyard_service.transport.gateway.json_rpcs import call_json_rpc
from steelyard_service.transport.gateway.security_headers import SecurityHeadersMiddleware
from steelyard_service.transport.gateway.table_upload import upload_table_file
from steelyard_service.transport.health import get_health_error
from steelyard_store.auth.tokens import METRICS
from steelyard_web import STATIC

# Each long poll holds a thread. The gateway has its own limit, so that probes never queue for one.
MAX_GATEWAY_THREADS = 256
# The system's table can be wrong: Windows' registry often maps .js to text/plain, and browsers do
# not run a module of that type.
STATIC_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def create_http_app(dispatcher: Dispatcher) -> Starlette:
    """Return the ASGI application of the HTTP port."""
    limiter = CapacityLimiter(MAX_GATEWAY_THREADS)

    async def run_in_thread(handler: Callable[[HttpCall], Response], request: Request) -> Response:
        try:
            return await to_thread.run_sync(handler, HttpCall(dispatcher, request), limiter=limiter)
        except Error as error:
            return create_error_response(error)

    gateway_routes = [
        Route("/tables", partial(run_in_thread, upload_table_file), methods=["POST"]),
        Route("/sessions/{session_id}/{file_name}", partial(run_in_thread, download_file)),
        Route("/{method_name}", partial(run_in_thread, call_json_rpc), methods=["POST"]),
    ]
    for extension, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)
    static_files = StaticFiles(directory=STATIC, html=True)
    middleware = [
        Middleware(SecurityHeadersMiddleware),
        Middleware(GZipMiddleware, compresslevel=1),
    ]
    routes = [
        Route("/livez", _serve_liveness),
        Route("/healthz", partial(_serve_probe, dispatcher, requires_worker=False)),
        Route("/readyz", partial(_serve_probe, dispatcher, requires_worker=True)),
        Route("/metrics", partial(_serve_metrics, dispatcher)),
        Route("/", static_files, methods=["GET"], middleware=middleware),
        Mount("/static", static_files, middleware=middleware),
        Mount("/v1", routes=gateway_routes, middleware=middleware),
    ]
    return Starlette(routes=routes)


async def _serve_liveness(_request: Request) -> Response:
    return PlainTextResponse("ok\n")


def _serve_probe(dispatcher: Dispatcher, _request: Request, requires_worker: bool) -> Response:
    error = get_health_error(dispatcher, requires_worker)
    return PlainTextResponse(f"{error or 'ok'}\n", 503 if error else 200)


def _serve_metrics(dispatcher: Dispatcher, request: Request) -> Response:
    try:
        dispatcher.authorize_caller(request.headers.get("authorization", ""), [METRICS], "/metrics")
        registry = dispatcher.metrics.registry
    except UnavailableError:
        # The token cannot be verified, so reveal only what /healthz reveals to everybody.
        registry = create_store_down_registry()
    except Error as error:
        return PlainTextResponse(f"{error}\n", get_http_status(error))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
