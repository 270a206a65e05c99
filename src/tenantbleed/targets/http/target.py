"""The Target, Channel and Call of an HTTP service, over any transport."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tenantbleed.model.problems import Problem
from tenantbleed.plan import schema
from tenantbleed.targets.http.cookies import update_jar
from tenantbleed.targets.http.reply import HttpReply, ReadReply
from tenantbleed.targets.http.request import RequestTemplate
from tenantbleed.targets.http.shown import SentRequest
from tenantbleed.targets.protocol import Alteration, Call, Caller, Channel, Reply, Values
from tenantbleed.targets.reading import Reading
from tenantbleed.targets.transport.base import Connection, Response, Transport


class _CompiledOp(NamedTuple):
    template: RequestTemplate
    reading: Reading
    timeout: float
    timed: bool


class HttpTarget:
    def __init__(self, plan: schema.Plan, transport: Transport, read: ReadReply = HttpReply) -> None:
        self._transport, self._read = transport, read
        self._endpoints: dict[str, _CompiledOp] = {}
        for name, operation in plan.ops.items():
            self._endpoints[name] = _endpoint(operation, operation, plan.target)
            if operation.subscribe:
                self._endpoints[f"{name}.subscribe"] = _endpoint(
                    operation.subscribe, schema.Operation(), plan.target
                )
            if operation.poll:
                self._endpoints[f"{name}.poll"] = _endpoint(operation.poll, operation, plan.target)

    async def connect(self) -> Channel:
        return _HttpChannel(await self._transport.connect(), self._endpoints, self._read)

    def align(self, callers: Iterable[Caller]) -> None:
        pass

    async def aclose(self) -> None:
        await self._transport.aclose()


def _endpoint(
    request: schema.RequestSpec, operation: schema.Operation, target: schema.TargetSpec
) -> _CompiledOp:
    timeout = request.timeout or target.timeout
    return _CompiledOp(
        RequestTemplate(request, target), Reading(request, operation), timeout, bool(operation.stream)
    )


class _HttpChannel:
    __slots__ = ("_connection", "_endpoints", "_new_future", "_read")

    def __init__(self, connection: Connection, endpoints: dict[str, _CompiledOp], read: ReadReply) -> None:
        self._connection, self._endpoints, self._read = connection, endpoints, read
        self._new_future = asyncio.get_running_loop().create_future

    @property
    def usable(self) -> bool:
        return self._connection.usable

    def start(
        self,
        op: str,
        caller: Caller,
        values: Values,
        request_id: str | None = None,
        held: bool = False,
        alteration: Alteration | None = None,
    ) -> Call | None:
        template, reading, timeout, timed = self._endpoints[op]
        if alteration is None:
            rendered, jar = template.render(caller, values, request_id), caller.cookies
        else:
            rendered = template.render_altered(caller, values, request_id, alteration)
            jar = None if alteration.anonymous else caller.cookies
        if rendered is None:
            return None
        method, path, headers, body = rendered
        connection, sent = self._connection, SentRequest(method, path, headers, body)
        call = HttpCall(connection, reading, self._read, jar, sent, self._new_future())
        connection.send(method, path, headers, body, timeout, call.end, held, timed)
        return call

    def close(self) -> None:
        self._connection.close()


class HttpCall(Struct, eq=False, gc=False):
    _connection: Connection | None  # None once it may be carrying another call
    _reading: Reading
    _read: ReadReply
    _jar: dict[str, str] | None
    request: object
    done: asyncio.Future[Reply]
    _responding: asyncio.Future[None] | None = None

    def end(self, response: Response) -> None:
        self._connection = None
        try:
            if self._jar is not None:
                update_jar(self._jar, response.headers)
            reply = self._read(self._reading, response)
        except Exception:  # raised into the event loop, it would leave the call waiting for ever
            unread = replace(response, status=0, headers=[], packet=b"", body=b"", stray=response.body)
            unread.problem, unread.complete = Problem.UNREADABLE, False
            reply = HttpReply(self._reading, unread)
        if not self.done.done():  # cancelling a task cancels the future that it awaits
            self.done.set_result(reply)

    def release(self) -> None:
        if self._connection is not None:
            self._connection.release()

    def abort(self) -> None:
        if self._connection is not None:
            self._connection.abort()

    def so_far(self) -> Reply:
        if self._connection is None:
            return self.done.result()
        response = self._connection.so_far()
        response.status = response.status or min(self._reading.request.status.ok or [200])
        return self._read(self._reading, response)

    def responding(self) -> asyncio.Future[None]:
        if self._responding is None:
            self._responding = self.done.get_loop().create_future()
            if self._connection is None:
                self._respond()
            else:
                self._connection.on_responding(self._respond, at_head=self._reading.operation.listen)
        return self._responding

    def _respond(self) -> None:
        if self._responding is not None and not self._responding.done():
            self._responding.set_result(None)
