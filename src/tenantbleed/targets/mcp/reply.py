"""An MCP response, as JSON or as SSE, read down to what the tool returned."""

import re
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import Outcome
from tenantbleed.plan.protocols import mcp
from tenantbleed.plan.schema import Expression
from tenantbleed.targets.extraction import compile_lookup
from tenantbleed.targets.http import streams
from tenantbleed.targets.http.reply import HttpReply
from tenantbleed.targets.http.streams import StreamEvent
from tenantbleed.targets.reading import Reading
from tenantbleed.targets.transport.base import Response

_EVENT_ID = re.compile(rb"(?:^|[\r\n])id: ?([ -~]{1,512})(?=[\r\n])")
_RETRY = re.compile(rb"(?:^|[\r\n])retry: ?(\d{1,9})(?=[\r\n])")
_LEAST_RESUME_WAIT = 0.05
_MOST_RESUMED = 8 * 1024 * 1024  # bytes of one call's streams together
_HANDSHAKE_VERSION = re.compile(r"202[45]-\d\d-\d\d")
_CUT_SHORT = (Problem.ABORTED, Problem.TIMEOUT, Problem.CLOSED)
_PASSING_FAULT = re.compile(
    r"timed? ?out|\bbusy\b|unavailable|rate.?limit|too many|try again|internal (server )?error", re.IGNORECASE
)
_BAD_REQUESTS = (-32700, -32600, -32601, -32602)  # JSON-RPC's own: nothing was done
_NO_SUCH_RESOURCE = (-32002, -32602)  # before version 2026-07-28, and since
_NO_SUCH_EVENT = (400, 404)
_NO_HANDSHAKE = (200, 400, 404)  # the statuses with which a stateless server turns `initialize` down


def read_reply(reading: Reading, response: Response) -> HttpReply:
    """For any request of an MCP plan, which may have plain HTTP ones too."""
    return (McpReply if reading.request.rpc else HttpReply)(reading, response)


class McpReply(HttpReply):
    """Its documents are the tool's result. The JSON-RPC messages around that are only scanned."""

    __slots__ = ("_answer", "_results")

    def _classify(self) -> tuple[Outcome, Problem]:
        request = self._reading.request
        self._results: list[StreamEvent] | None = None
        self._answer: dict[str, Any] = next((m for m in reversed(self._messages()) if _is_response(m)), {})
        if request.rpc == mcp.RESUME and self.code == 200 and self._response.problem is Problem.ABORTED:
            self.complete = True  # such a stream stays open, so the tester's hang-up is its end
            return "ok", Problem.NONE
        if self._answer and self._response.problem in _CUT_SHORT:
            self.complete = True  # a server need not end the stream after the result
        if request.rpc == mcp.INITIALIZE and self._is_handshake_refused():
            if self._lacks_handshake() or self.version_to_offer():
                return "ok", Problem.NONE
            self.label = "the server lists other versions; see target.mcp_version"
            return "failed", Problem.REJECTED
        if (
            request.rpc == "resources/read"
            and self.code in (200, 400)
            and self._error("code") in _NO_SUCH_RESOURCE
        ):
            self.label = "no such resource"
            return "refused", Problem.ABSENT
        outcome, problem = super()._classify()
        if request.rpc == mcp.RESUME and self.code in _NO_SUCH_EVENT:
            return "refused", Problem.FORBIDDEN
        if self.code == 404 and outcome == "refused" and not self._is_refused():
            # It is the session or the endpoint that is unknown. The record may well be there.
            return "failed", Problem.REJECTED
        if outcome != "ok" or request.rpc in (mcp.RESUME, mcp.INITIALIZED, mcp.END_SESSION):
            return outcome, problem
        return self._classify_answer()

    def _classify_answer(self) -> tuple[Outcome, Problem]:
        result = self._answer.get("result")
        if self._answer.get("error") is not None:
            code = self._error("code")
            self.label = f"JSON-RPC error {code}" if code in _BAD_REQUESTS else "JSON-RPC error"
            return "failed", Problem.REJECTED if code in _BAD_REQUESTS else Problem.ERROR_IN_BODY
        if not isinstance(result, dict):
            self.label = "no JSON-RPC response"
            return "unknown", Problem.ERROR_IN_STREAM if self._kind else Problem.ERROR_IN_BODY
        if result.get("resultType", "complete") != "complete":
            self.label = "the tool asked for more input"
            return "failed", Problem.ERROR_IN_BODY
        if not result.get("isError"):
            return "ok", Problem.NONE
        self.label = "the tool gave an error"
        # Taken for "no such record", a passing fault would clear an id for a delete without having read it.
        if self._reading.request.refused or _PASSING_FAULT.search(str(result.get("content"))[:2000]):
            return "failed", Problem.ERROR_IN_BODY
        return "refused", Problem.ABSENT

    def _is_refused(self) -> bool:
        refused = self._reading.request.refused
        return refused is not None and self._holds(refused)

    def _error(self, key: str) -> Any:
        error = self._answer.get("error")
        return error.get(key) if isinstance(error, dict) else None

    def _is_handshake_refused(self) -> bool:
        return self.complete and self.code in _NO_HANDSHAKE and self._answer.get("error") is not None

    def _supported(self) -> list[str]:
        listed = compile_lookup("supported")(self._error("data"))
        return [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []

    def _lacks_handshake(self) -> bool:
        supported = self._supported()
        return self._is_handshake_refused() and (not supported or mcp.STATELESS_VERSION in supported)

    def version_to_offer(self) -> str | None:
        """The newest version that an older server lists when it turns the tester's usual offer down."""
        offered = compile_lookup("params.protocolVersion")(self._reading.request.json)
        if offered != mcp.HANDSHAKE_VERSION or self._lacks_handshake():
            return None
        return max(filter(_HANDSHAKE_VERSION.fullmatch, set(self._supported()) - {offered}), default=None)

    @property
    def has_answer(self) -> bool:
        return bool(self._answer)

    @property
    def is_resumable(self) -> bool:
        """Whether the server closed the stream before the result, and gave an event id to go on from."""
        was_closed = self.code == 200 and self._response.problem in (Problem.NONE, Problem.CLOSED)
        return was_closed and not self._answer and len(self._body) < _MOST_RESUMED and bool(self.event_ids())

    def seconds_to_resume(self) -> float:
        asked = _RETRY.findall(self._body)
        return max(int(asked[-1]) / 1000 if asked else 0.0, _LEAST_RESUME_WAIT)

    def followed_by(self, rest: "McpReply") -> "McpReply":
        """This stream and its resumption, as one reply."""
        first, second = self._response, rest._response
        whole = replace(
            first,
            headers=second.headers + first.headers,
            body=first.body + b"\n\n" + second.body,
            problem=second.problem,
            complete=second.complete,
            ended_at=second.ended_at,
            stray=first.stray + second.stray,
        )
        return McpReply(self._reading, whole)

    def _has_error_event(self) -> bool:
        return False  # JSON-RPC has its own ways to report one

    def _holds(self, expression: Expression) -> bool:
        """`refused` may also name what says that a call failed, such as `isError` or `error.code`."""
        if super()._holds(expression):
            return True
        result = self._answer.get("result")
        if expression is not self._reading.request.refused or not self._answer:
            return False
        if isinstance(result, dict):
            return bool(result.get("isError") and self._lookup(expression)(result))
        return bool(self._lookup(expression)(self._answer))

    def _messages(self) -> list[Any]:
        return [event.data for event in super()._read()]

    def _read(self) -> list[StreamEvent]:
        if self._results is None:
            end = len(self._body)
            self._results = [StreamEvent("", document, None, end) for document in self._documents()]
        return self._results

    def _documents(self) -> list[Any]:
        if self._reading.operation.listen:
            return [m["params"] for m in self._messages() if isinstance(m, dict) and "params" in m]
        result = self._answer.get("result")
        if not isinstance(result, dict):
            return []
        return _tool_output(result) if self._reading.request.rpc == mcp.CALL_TOOL else [result]

    def texts(self) -> list[bytes]:
        texts = super().texts()
        if self._kind:  # progress notifications may spell a text out in pieces
            texts += [text.encode(errors="replace") for text in streams.joined_deltas(super()._read())]
        return texts

    def captures(self) -> dict[str, Any]:
        if self._reading.request.rpc != mcp.INITIALIZE:
            return super().captures()
        if self._lacks_handshake():
            return {mcp.VERSION: mcp.STATELESS_VERSION, mcp.META: mcp.stateless_meta()}
        agreed = self._first("protocolVersion")
        return super().captures() | ({mcp.VERSION: agreed} if isinstance(agreed, str) else {})

    def event_ids(self) -> list[str]:
        return [found.decode() for found in _EVENT_ID.findall(self._body)] if self._kind == "sse" else []

    def discard(self) -> None:
        super().discard()
        self._answer, self._results = {}, None


def holds_answer(body: bytes) -> bool:
    """Whether the beginning of an event stream already has the JSON-RPC response."""
    return any(_is_response(event.data) for event in streams.read_events(body, "sse"))


def _is_response(message: Any) -> bool:
    return isinstance(message, dict) and "jsonrpc" in message and ("result" in message or "error" in message)


def _tool_output(result: dict[str, Any]) -> list[Any]:
    structured = result.get("structuredContent")
    if structured is None:
        blocks = result.get("content")
        texts = map(_text_of, blocks if isinstance(blocks, list) else ())
        return [_parsed(text) for text in texts if isinstance(text, str)]
    # The Python SDK wraps a returned string as {"result": ...}, even one that holds a JSON object.
    wrapped = structured.get("result") if isinstance(structured, dict) and len(structured) == 1 else None
    inner = _parsed(wrapped) if isinstance(wrapped, str) else None
    if isinstance(inner, dict):
        return [structured | inner]
    return [inner if isinstance(inner, list) else structured]


def _text_of(block: Any) -> Any:
    holder = block.get("resource", block) if isinstance(block, dict) else None
    return holder.get("text") if isinstance(holder, dict) else None


def _parsed(text: str) -> Any:
    document = streams.parse_json(text.encode(errors="replace"))
    return document if document is not UNSET and isinstance(document, dict | list) else text
