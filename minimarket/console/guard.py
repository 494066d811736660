"""Who may talk to the console: its own page, and beyond this computer only with the token."""

import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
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
MAX_BODY = 200_000


class Guard:
    def __init__(self, app: ASGIApp, address: str, port: int, token: str | None) -> None:
        self._app, self._token = app, token
        self._names = {"localhost", "127.0.0.1", "::1", address}
        self._cookie = f"minimarket-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache")
            await send(message)

        request = Request(scope)
        answer = self._stranger(request) or _other_site(request) or _too_long(request) or self._app
        await answer(scope, receive, send_guarded)

    def _stranger(self, request: Request) -> Response | None:
        if self._token is None:
            # A web site can point its own name at this computer, but cannot then hide that name.
            if _host_name(request.headers.get("host", "")) in self._names:
                return None
            return PlainTextResponse("Open the console at the address that it printed.", 403)
        if self._is_token(request.query_params.get("token", "")):
            # Out of the address bar, where it would be seen and bookmarked.
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return welcome
        if self._is_token(request.cookies.get(self._cookie, "")):
            return None
        return PlainTextResponse("Open the whole address that the console printed, with its token.", 401)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(errors="replace"), str(self._token).encode())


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
    # No browser sends this type to another site without first asking leave, which is never given.
    if not reading and headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        return PlainTextResponse("Send application/json.", 415)
    return None


def _too_long(request: Request) -> Response | None:
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MAX_BODY:
        return PlainTextResponse(f"Send at most {MAX_BODY:,} bytes, and state how many.", 413)
    return None


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None
