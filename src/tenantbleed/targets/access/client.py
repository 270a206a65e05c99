"""The HTTP client for logins and set-up.

It drives an httpx transport directly, since an httpx client would keep one jar for all users and log URLs.
"""

import pkgutil
import ssl

import anyio
import httpx

from tenantbleed.plan.schema import Target
from tenantbleed.targets.http import Prepared
from tenantbleed.targets.transport.tls import client_context

_CONNECTIONS = 16
_KEEP_ALIVE = 1.0  # shorter than servers' idle timeouts, for a set-up request is not safe to repeat


class NoAnswer(Exception):
    """Says why in fixed words, since a library's own may quote a URL or a header."""


class Client:
    def __init__(self, target: Target) -> None:
        self._limit = target.max_response_bytes
        self._transport = _transport(target)
        self.turns = anyio.Semaphore(_CONNECTIONS)  # taken outside the timeout, so a queue is no failure

    async def fetch(
        self, prepared: Prepared, cookies: str, timeout: float
    ) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        try:
            with anyio.fail_after(timeout):
                response = await self._transport.handle_async_request(_request(prepared, cookies))
                try:
                    return response.status_code, response.headers.raw, await self._read(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise NoAnswer(f"got no answer within {timeout:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, httpx.StreamError, OSError, UnicodeError) as error:
            raise NoAnswer(_reason(error)) from None

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _read(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > self._limit:
                raise NoAnswer(f"answered with more than {self._limit} bytes (`target.max_response_bytes`)")
        return bytes(body)


def _transport(target: Target) -> httpx.AsyncBaseTransport:
    if target.asgi:
        return httpx.ASGITransport(pkgutil.resolve_name(target.asgi), raise_app_exceptions=False)
    return httpx.AsyncHTTPTransport(
        verify=client_context(target.tls),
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
