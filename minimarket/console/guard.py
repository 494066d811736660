"""Who may talk to the console: its own page, in a browser that has been given the token."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    # With trusted types and no policy, the browser itself refuses to read any text as HTML.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_COOKIE_SECONDS = 365 * 24 * 3600
MAX_BODY = 200_000
UPLOAD = "/api/exchange/upload"
"""The one route that takes a file, of any size."""


class Guard:
    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token, self._cookie = app, token, f"minimarket-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        invited = self._is_token(request.query_params.get("token", ""))

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
                if invited:
                    lasting = f"Max-Age={_COOKIE_SECONDS}; Path=/; HttpOnly; SameSite=Lax"
                    headers.append("Set-Cookie", f"{self._cookie}={self._token}; {lasting}")
            await send(message)

        if invited or self._is_token(request.cookies.get(self._cookie, "")):
            answer = _other_site(request) or _too_long(request) or self._app
        else:
            answer = PlainTextResponse("Open the whole address that the console printed, with its token.", 401)
        await answer(scope, receive, send_guarded)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), self._token.encode())


def _other_site(request: Request) -> Response | None:
    """Another site may link to the page, and nothing more. Another port of this computer is another site."""
    headers, reading = request.headers, request.method in ("GET", "HEAD")
    if reading and request.scope["path"] == "/":
        return None
    origin = headers.get("origin")
    if headers.get("sec-fetch-site", "none") not in ("same-origin", "none") or (
        origin is not None and origin.partition("://")[2] != headers.get("host")
    ):
        return PlainTextResponse("Only the console's own page may do this.", 403)
    # No browser sends these types to another site without first asking leave, which is never given.
    expected = "application/zip" if request.scope["path"] == UPLOAD else "application/json"
    if not reading and headers.get("content-type", "").partition(";")[0].strip() != expected:
        return PlainTextResponse(f"Send {expected}.", 415)
    return None


def _too_long(request: Request) -> Response | None:
    length = int(request.headers.get("content-length", 0))
    if "transfer-encoding" in request.headers or (length > MAX_BODY and request.scope["path"] != UPLOAD):
        return PlainTextResponse(f"Send at most {MAX_BODY:,} bytes, and state how many.", 413)
    return None
