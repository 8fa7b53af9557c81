"""Keeping other web sites, open in the same browser, away from the collections."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
# Any port, since a tunnel may forward another to ours.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
PROTECTIONS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(PROTECTIONS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        refusal = scope["type"] == "http" and _refusal(scope["method"], Headers(scope=scope))
        answer = JSONResponse({"error": refusal}, 403) if refusal else self.app
        await answer(scope, receive, send_protected)


def _refusal(method: str, headers: Headers) -> str | None:
    host = headers.get("host", "")
    # A site can point its own name at 127.0.0.1, and would then count as the same origin.
    if not LOOPBACK_HOST.fullmatch(host):
        return "Open this page at 127.0.0.1 or localhost."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return "Requests from other sites are refused."
    # A form on another site cannot send this type, even where the browser leaves out Origin.
    is_json = headers.get("content-type", "").partition(";")[0] == "application/json"
    return None if method in ("GET", "HEAD") or is_json else "Send application/json."
