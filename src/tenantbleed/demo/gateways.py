"""Layers around the whole API, refusals included. They are awkward for a tester, and all correct."""

import random
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from tenantbleed.demo.web import Endpoint, HttpError, Json, Request, Response, refusal

FAILURE_RATE = 0.02


def flaky(inner: Endpoint) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        if random.random() >= FAILURE_RATE:
            return await inner(request)
        with suppress(HttpError):
            await request.read()
        return refusal(random.choice((429, 503)), "try again")

    return endpoint


def echo(inner: Endpoint) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        response = await inner(request)
        with suppress(HttpError):
            await request.read()
        seen = {
            "headers": {_text(name): _text(value) for name, value in request.headers.items()},
            "query": request.query,
            "body": _text(request.body),
        }
        if response.events is None:
            response.json["echo"] = seen
        else:
            response.events = _starting_with({"echo": seen}, response.events)
        return response

    return endpoint


def gzip(inner: Endpoint) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        response = await inner(request)
        # A request with no Accept-Encoding takes any coding.
        response.gzip = b"gzip" in request.headers.get(b"accept-encoding", b"gzip")
        return response

    return endpoint


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


async def _starting_with(
    first: Json, rest: AsyncGenerator[list[Json], None]
) -> AsyncGenerator[list[Json], None]:
    async with aclosing(rest):
        yield [first]
        async for batch in rest:
            yield batch
