"""Numbers each MCP session's requests, and remembers where its streams could be resumed."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tenantbleed.plan import schema
from tenantbleed.plan.protocols import mcp
from tenantbleed.plan.slots import places_of
from tenantbleed.targets.http import HttpTarget
from tenantbleed.targets.http.placing import put
from tenantbleed.targets.mcp.call import McpCall
from tenantbleed.targets.mcp.reply import McpReply, read_reply
from tenantbleed.targets.protocol import Alteration, Call, Caller, Channel, Reply, Values
from tenantbleed.targets.transport import Transport

_EVENT_ID = "mcp_event"
_MOST_SESSIONS = 100_000  # the oldest go first
_LEAST_REPLAY_WAIT = 0.25  # a resumed stream has no end, so the tester reads it for a while


class _McpSession(Struct):
    next_id: int
    resume_from: str = "0"  # a guess, until a reply has had an event id
    last_event: str = ""
    latency: float = 0.0

    def note(self, done: asyncio.Future[Reply]) -> None:
        reply = None if done.cancelled() else done.result()
        if not isinstance(reply, McpReply) or reply.outcome != "ok":
            return
        self.latency = reply.ended_at - reply.started_at
        if ids := reply.event_ids():
            # A server replays what came after the id, so it must be one from before the result.
            self.resume_from = ids[0] if len(ids) > 1 else self.last_event or ids[0]
            self.last_event = ids[-1]


class McpTarget:
    def __init__(self, plan: schema.Plan, transport: Transport, *, after: "McpTarget | None" = None) -> None:
        calls = {name: op for name, op in plan.ops.items() if op.rpc}
        resumes = {f"{name}.{mcp.RESUME}": _resumption(op) for name, op in calls.items()}
        self.http = HttpTarget(replace(plan, ops=plan.ops | resumes), transport, read_reply)
        self._sessions: OrderedDict[tuple[Any, ...], _McpSession] = (
            after._sessions if after else OrderedDict()
        )
        self._first_id = int(plan.target.mcp_version != mcp.STATELESS_VERSION)  # `initialize` took 0
        self.timeouts = {
            name: op.timeout or plan.target.timeout for name, op in calls.items() if not op.listen
        }
        self.repeats = {name: _repeated_slots(op, plan.target) for name, op in calls.items()}
        self.numbered = {
            *calls,
            *(f"{name}.poll" for name, op in plan.ops.items() if op.poll and op.poll.rpc),
        }

    async def connect(self) -> Channel:
        return _McpChannel(await self.http.connect(), self)

    def align(self, callers: Iterable[Caller]) -> None:
        """Real clients share ids by chance. Skipping ahead makes it certain, whatever steps came before."""
        sessions = [self.session_of(caller) for caller in callers]
        highest = max((session.next_id for session in sessions), default=0)
        for session in sessions:
            session.next_id = highest

    async def aclose(self) -> None:
        await self.http.aclose()

    def session_of(self, caller: Caller) -> _McpSession:
        """By the server's id where there is one, so that no id repeats in a session that is borrowed."""
        values = caller.values
        names = (mcp.SESSION,) if values.get(mcp.SESSION) else ("tenant", "user", "session")
        key = tuple(map(values.get, names))
        if key not in self._sessions:
            self._sessions[key] = _McpSession(self._first_id)
            if len(self._sessions) > _MOST_SESSIONS:
                self._sessions.popitem(last=False)
        return self._sessions[key]


class _McpChannel(Struct):
    _http: Channel
    _target: McpTarget

    @property
    def usable(self) -> bool:
        return self._http.usable

    def start(
        self,
        op: str,
        caller: Caller,
        values: Values,
        request_id: str | None = None,
        held: bool = False,
        alteration: Alteration | None = None,
    ) -> Call | None:
        start = partial(self._http.start, request_id=request_id, held=held)
        if op not in self._target.numbered:
            return start(op, caller, values, alteration=alteration)
        if alteration and alteration.resumes:
            owner = self._target.session_of(alteration.resumes)
            if call := start(f"{op}.{mcp.RESUME}", caller, {**values, _EVENT_ID: owner.resume_from}):
                wait = max(_LEAST_REPLAY_WAIT, 3 * owner.latency)
                timer = call.done.get_loop().call_later(wait, call.abort)
                call.done.add_done_callback(lambda _: timer.cancel())
            return call
        session = self._target.session_of(caller)
        values = {**values, mcp.REQUEST_ID: session.next_id}
        if alteration and alteration.anonymous:
            # Only the credentials are left out. Without the rest, no server would read the request at all.
            values = {
                **values,
                **{name: caller.values.get(name) for name in mcp.MCP_NAMES & {*caller.values}},
            }
            caller = Caller(
                {name: value for name, value in caller.values.items() if name not in mcp.MCP_NAMES}
            )
        if alteration and alteration.placed:
            placed, repeats = alteration.placed, self._target.repeats.get(op, ())
            copies = {other: placed[one] for one, other in repeats if one in placed}
            alteration = replace(alteration, placed=copies | placed)
        if (call := start(op, caller, values, alteration=alteration)) is None:
            return None

        def resume(channel: Channel, event_id: str) -> Call | None:
            rest = {**values, _EVENT_ID: event_id}
            return channel.start(f"{op}.{mcp.RESUME}", caller, rest, alteration=_only_identity(alteration))

        if timeout := self._target.timeouts.get(op):
            call = McpCall(call, self._target.http, resume, timeout)
        session.next_id += 1
        call.done.add_done_callback(session.note)
        return call

    def close(self) -> None:
        self._http.close()


def is_needless(request: schema.RequestSpec, values: Values) -> bool:
    """Whether this step of the handshake or the teardown does not apply to the server that answered."""
    if request.rpc == mcp.INITIALIZED:
        return mcp.META in values
    return request.rpc == mcp.END_SESSION and mcp.SESSION not in values


def next_offer(request: schema.RequestSpec, reply: Reply) -> schema.RequestSpec | None:
    """The `initialize` to send in place of one that the server turned down for its version."""
    if not (isinstance(reply, McpReply) and (version := reply.version_to_offer())):
        return None
    return replace(request, json=put(request.json, ("params", "protocolVersion"), version))


def _only_identity(alteration: Alteration | None) -> Alteration | None:
    """A stream is resumed by the caller that opened it, with the same headers."""
    if alteration is None:
        return None
    headers = {slot: value for slot, value in alteration.placed.items() if slot.startswith("header.")}
    return Alteration(anonymous=alteration.anonymous, placed=headers)


def _repeated_slots(op: schema.Operation, target: schema.TargetSpec) -> list[tuple[str, str]]:
    """Each header that repeats a place in the body, paired with that place both ways round."""
    slots = places_of(op, target)
    pairs = [
        (header.name, inner.name)
        for header in slots
        if mcp.repeats_the_body(header.name.removeprefix("header."))
        for inner in slots
        if inner.name.startswith("body") and inner.template == header.template
    ]
    return pairs + [(inner, header) for header, inner in pairs]


def _resumption(op: schema.Operation) -> schema.Operation:
    """The GET by which a client that lost `op`'s stream asks for the rest of it."""
    kept = {name: value for name, value in op.headers.items() if name not in ("Mcp-Method", "Mcp-Name")}
    return schema.Operation(
        request=op.request.replace("POST", "GET", 1),
        rpc=mcp.RESUME,
        params=op.params,
        headers=kept | {"Last-Event-ID": f"{{{_EVENT_ID}}}"},
        timeout=op.timeout,
    )
