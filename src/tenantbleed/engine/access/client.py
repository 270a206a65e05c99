"""The HTTP client for logins and set-up.

It drives an httpx transport directly, since an httpx client would keep one jar for all users and log URLs.
"""

import pkgutil
import ssl

import anyio
import httpx

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.schema import TargetSpec
from tenantbleed.targets.http import Prepared
from tenantbleed.targets.mcp import holds_answer
from tenantbleed.targets.transport.body import Body
from tenantbleed.targets.transport.dial import proxy_hint
from tenantbleed.targets.transport.tls import client_context

_CONNECTIONS = 16
_KEEP_ALIVE = 1.0  # shorter than servers' idle timeouts, for a set-up request is not safe to repeat


class NoAnswer(Exception):
    """Says why in fixed words, since a library's own may quote a URL or a header."""


class AccessClient:
    def __init__(self, target: TargetSpec) -> None:
        self._target = target
        self._transports: dict[tuple[str, bool], httpx.AsyncBaseTransport] = {}
        self.slots = anyio.Semaphore(_CONNECTIONS)  # taken outside the timeout, so a queue is no failure

    async def fetch(
        self, prepared: Prepared, cookies: str, timeout: float, *, foreign: bool, is_rpc: bool = False
    ) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        try:
            request = _request(prepared, cookies)
            kind = "asgi" if self._target.asgi and not foreign else request.url.scheme
            transport = self._transport(kind, foreign)
            with anyio.fail_after(timeout):
                response = await transport.handle_async_request(request)
                try:
                    return response.status_code, response.headers.raw, await self._read(response, is_rpc)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise NoAnswer(f"got no answer within {timeout:g} s{self._hint(prepared)}") from None
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError, OSError, UnicodeError) as error:
            hint = self._hint(prepared) if isinstance(error, httpx.ConnectError) else ""
            raise NoAnswer(_reason(error) + hint) from None

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    def _hint(self, prepared: Prepared) -> str:
        return "" if self._target.proxy else proxy_hint(prepared.url)

    def _transport(self, kind: str, foreign: bool) -> httpx.AsyncBaseTransport:
        if (kind, foreign) not in self._transports:
            try:
                self._transports[kind, foreign] = _open_transport(self._target, kind, foreign)
            except UsageError as error:
                raise NoAnswer(f"was not sent: {error}") from None
        return self._transports[kind, foreign]

    async def _read(self, response: httpx.Response, is_rpc: bool) -> bytes:
        limit = self._target.max_response_bytes
        body = Body(limit)
        body.decode_as(response.headers.get("Content-Encoding", "").encode())
        async for chunk in response.aiter_raw():
            body.add(chunk)
            if body.problem:
                raise NoAnswer(f"answered with more than {limit} bytes (`target.max_response_bytes`)")
            if is_rpc and holds_answer(content := body.so_far()[0]):  # the stream may stay open after it
                return content
        content = body.finish()
        if body.problem:
            raise NoAnswer("answered with a body that cannot be decompressed")
        return content


def _open_transport(target: TargetSpec, kind: str, foreign: bool) -> httpx.AsyncBaseTransport:
    if kind == "asgi":
        try:
            app = pkgutil.resolve_name(target.asgi or "")
        except (Exception, SystemExit) as error:  # importing runs the user's code
            raise UsageError(f"cannot load {target.asgi} ({type(error).__name__})") from None
        return httpx.ASGITransport(app, raise_app_exceptions=False)
    return httpx.AsyncHTTPTransport(
        # Loading the system's authorities is slow, and plain HTTP has no use for them.
        verify=client_context(target.tls, foreign=foreign)
        if kind == "https"
        else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        trust_env=False,
        http2=target.http2,
        proxy=target.proxy,
        limits=httpx.Limits(max_connections=_CONNECTIONS, keepalive_expiry=_KEEP_ALIVE),
    )


def _request(prepared: Prepared, cookies: str) -> httpx.Request:
    headers = httpx.Headers(prepared.headers, encoding="utf-8")
    if cookies:
        headers["Cookie"] = "; ".join([*headers.get_list("Cookie"), cookies])
    return httpx.Request(prepared.method, prepared.url, headers=headers, content=prepared.body)


def _reason(error: BaseException) -> str:
    cause: BaseException | None = error
    for _ in range(8):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "met a certificate that is not trusted; see `target.tls.ca`"
        if isinstance(cause, ssl.SSLError):
            return "failed in TLS; see `target.tls`"
        cause = cause and (cause.__cause__ or cause.__context__)
    if isinstance(error, httpx.ConnectError):
        return "could not connect"
    return f"got no answer ({type(error).__name__})"
