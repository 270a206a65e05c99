"""One WebSocket with no I/O: bytes go in, and out come bytes to send and a response with a frame a line."""

import json

from msgspec import UNSET
from wsproto import ConnectionType, WSConnection, events
from wsproto.connection import ConnectionState
from wsproto.utilities import RemoteProtocolError

from tenantbleed.model.problems import Problem
from tenantbleed.plan import schema
from tenantbleed.plan.protocols.websocket import SWITCHING_PROTOCOLS
from tenantbleed.targets.extraction import compile_lookup
from tenantbleed.targets.http import streams
from tenantbleed.targets.transport.base import Response, header_pairs
from tenantbleed.targets.transport.body import Body

_NOT_PASSED_ON = (b"host", b"content-type", b"sec-websocket-protocol")
_NORMAL, _NO_CODE, _LOST = 1000, 1005, 1006
# What a close code says, as an HTTP status. By a wide custom, 4403 means 403, and so on.
_STATUSES = {1001: 503, 1008: 403, 1011: 500, 1012: 503, 1013: 429, 1014: 502, 3000: 401, 3003: 403}


class Conversation:
    """It lasts for one call, or for several that `begin` one after another."""

    def __init__(self, op: schema.Operation, target: bytes, headers: bytes, limit: int) -> None:
        """Raises wsproto's LocalProtocolError if the target or a header cannot be sent."""
        self._op, self._limit = op, limit
        self._speaks_graphql = b"graphql-transport-ws" in headers  # which has pings of its own
        self._socket = WSConnection(ConnectionType.CLIENT)
        self._outgoing = self._socket.send(_upgrade(target, headers))
        self._withheld: bytes | None = None  # a held message's last byte, and what must wait behind it
        self._hello: bytes | None = None
        self._message: bytes | None = None
        self._frame = bytearray()
        self._response, self._body = Response(), Body(0)
        self._held = self._is_ready = self._is_posted = False

    def begin(
        self, hello: bytes | None, message: bytes | None, response: Response, body: Body, *, held: bool
    ) -> None:
        self._hello, self._message, self._response, self._body = hello, message, response, body
        self._held, self._is_posted = held, False
        if self._is_ready:
            response.status = SWITCHING_PROTOCOLS
            self._post()
        elif held and message is None:
            self._withhold()

    @property
    def is_open(self) -> bool:
        return self._socket.state is ConnectionState.OPEN

    @property
    def has_asked(self) -> bool:
        """Whether the handshake is done, and the whole message has been given out to be sent."""
        return self._is_posted and self._withheld is None

    def bytes_to_send(self) -> bytes:
        data, self._outgoing = self._outgoing, b""
        return data

    def release(self) -> None:
        self._outgoing += self._withheld or b""
        self._withheld, self._held = None, False

    def feed(self, data: bytes | None) -> Problem | None:
        """Takes None at the end of the stream. Gives None until the call has ended."""
        ending = None
        try:
            self._socket.receive_data(data)
            # Frames that came together with the last one are kept too, since they may hold a leak.
            for event in self._socket.events():
                outcome = self._take(event, has_ended=ending is not None)
                ending = outcome if ending is None else ending
        except (RemoteProtocolError, ValueError):
            self._response.stray += data or b""
            ending = (Problem.BROKEN if data else Problem.CLOSED) if ending is None else ending
        if ending is None and data is None:
            return Problem.CLOSED
        return self._body.problem or ending

    def unfinished_frame(self) -> bytes:
        frame, self._frame = bytes(self._frame), bytearray()
        return frame

    def close(self) -> None:
        if self.is_open and self._withheld is None:
            self._send(events.CloseConnection(_NORMAL))

    def rest(self) -> None:
        """Between calls, pings are answered and frames are dropped."""
        self._response, self._body, self._is_posted = Response(), Body(self._limit), False

    def _take(self, event: events.Event, *, has_ended: bool) -> Problem | None:
        response = self._response
        match event:
            case events.AcceptConnection():
                response.status = SWITCHING_PROTOCOLS
                response.headers += [(name.lower(), value) for name, value in event.extra_headers]
                if self._hello is not None:
                    self._send(events.TextMessage(self._hello.decode(errors="replace")))
                if self._op.ready is None:
                    self._post()
            case events.RejectConnection():
                response.status = event.status_code
                response.headers += [(name.lower(), value) for name, value in event.headers]
                self._body.decode_as(dict(response.headers).get(b"content-encoding", b""))
                return None if event.has_body else Problem.NONE
            case events.RejectData():
                self._body.add(event.data)
                return Problem.NONE if event.body_finished else None
            case events.Ping() if self.is_open:
                self._send(event.response())
            case events.Message():
                self._frame += event.data.encode() if isinstance(event.data, str) else event.data
                if len(self._frame) > self._limit:
                    return Problem.TOO_LARGE
                return self._take_frame(self.unfinished_frame()) if event.message_finished else None
            case events.CloseConnection():
                return self._take_close(event, has_ended=has_ended)
        return None

    def _take_frame(self, frame: bytes) -> Problem | None:
        op, data = self._op, streams.parse_json(frame)
        if data is UNSET or not isinstance(data, dict | list):
            data = frame.decode(errors="replace")
            frame = json.dumps(data, ensure_ascii=False).encode()
        self._body.add(frame.replace(b"\r", b" ").replace(b"\n", b" ") + b"\n")
        if self._speaks_graphql and isinstance(data, dict) and data.get("type") == "ping" and self.is_open:
            self._send(events.TextMessage('{"type":"pong"}'))

        def holds(expression: schema.Expression | None) -> bool:
            return expression is not None and bool(compile_lookup(expression)(data))

        has_failed = holds(op.error) if op.error else streams.is_error(streams.StreamEvent("", data, None, 0))
        if has_failed or holds(op.refused) or (self.has_asked and not op.listen and holds(op.until)):
            return Problem.NONE
        if not self._is_ready and holds(op.ready):
            self._post()
        return None

    def _take_close(self, event: events.CloseConnection, *, has_ended: bool) -> Problem:
        code, response = int(event.code), self._response
        response.headers.append((b":close", f"{code} {event.reason or ''}".encode(errors="replace")))
        if self._socket.state is ConnectionState.REMOTE_CLOSING:
            self._send(event.response())
        elif code != _LOST:  # the library reports a frame that it cannot parse as a close
            return Problem.BROKEN
        if code in (_NORMAL, _NO_CODE):
            return Problem.NONE if self.has_asked and self._op.until is None else Problem.CLOSED
        if code == _LOST:
            return Problem.CLOSED
        if not has_ended:
            response.status = code - 4000 if 4400 <= code < 4600 else _STATUSES.get(code, 400)
        return Problem.NONE

    def _post(self) -> None:
        self._is_ready = self._is_posted = True
        if self._message is not None and self.is_open:
            self._send(events.TextMessage(self._message.decode(errors="replace")))
            if self._held:
                self._withhold()

    def _withhold(self) -> None:
        self._outgoing, self._withheld = self._outgoing[:-1], self._outgoing[-1:]

    def _send(self, event: events.Event) -> None:
        data = self._socket.send(event)
        if self._withheld is None:
            self._outgoing += data
        elif len(self._withheld) < self._limit:
            self._withheld += data


def _upgrade(target: bytes, headers: bytes) -> events.Request:
    pairs = header_pairs(headers)
    named = {name.lower(): value.decode(errors="replace") for name, value in pairs}
    return events.Request(
        host=named.get(b"host", ""),
        target=target.decode(),
        extra_headers=[(name, value) for name, value in pairs if name.lower() not in _NOT_PASSED_ON],
        subprotocols=named.get(b"sec-websocket-protocol", "").replace(",", " ").split(),
    )
