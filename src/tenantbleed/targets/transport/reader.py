"""Turns the bytes of an HTTP/1.1 connection into responses. No I/O and no clock."""

import re
from bisect import bisect_left
from http import HTTPStatus

from httptools import HttpParserCallbackError, HttpParserError, HttpParserUpgrade, HttpResponseParser

from tenantbleed.model.problems import Problem
from tenantbleed.targets.transport.base import Response
from tenantbleed.targets.transport.body import Body
from tenantbleed.targets.transport.budget import SMALL_BYTES
from tenantbleed.targets.transport.lengths import with_one_length

MAX_HEAD_BYTES = 256 * 1024  # with any 1xx responses before it

_CODINGS = frozenset((b"content-encoding", b"transfer-encoding"))
_FINAL_STATUS_LINE = re.compile(rb"^\r*HTTP/\d\.\d [2-9]\d\d([^\r\n]*)", re.MULTILINE)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_USUAL_REASONS = frozenset(status.phrase.lower().encode() for status in HTTPStatus) | {b""}


def reason_header(phrase: bytes) -> list[tuple[bytes, bytes]]:
    """Some frameworks put an error's message in the status line, where it must be scanned too."""
    return [] if phrase.lower() in _USUAL_REASONS else [(b":reason", phrase)]


class _Stop(Exception):
    """Raised in a callback: the only way to halt httptools in the middle of its input."""


class ResponseReader:
    """Reads one response after another. Not to be used again once `reusable` is False."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parser = _new_parser(self)
        self._packets: list[bytes] = []
        self._named: dict[bytes, bytes] = {}  # the final response's headers

    def begin(self, response: Response, body: Body, head_only: bool) -> None:
        self._response = response
        self._body = body
        self._head_only = head_only
        self._received = self._first_header = 0  # the headers before that one are of 1xx responses
        self._unparsed = self._reason = b""
        self._done = self._trimmed = self.reusable = self._has_odd_length = False

    def feed(self, data: bytes) -> Problem | None:
        """None while more is wanted; else the problem, which is NONE for a whole response."""
        head_room = MAX_HEAD_BYTES - self._received
        if 0 < head_room < len(data) and not self._response.status:
            return self._feed_across_head_limit(data[:head_room], data[head_room:])
        self._packets.append(data)
        self._received += len(data)
        if self._has_odd_length:
            return self._mend_length()
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            if isinstance(error, HttpParserCallbackError) and not isinstance(error.__context__, _Stop):
                raise
            self._has_odd_length = not self._response.status and "Content-Length" in str(error)
            if not self._has_odd_length:
                return self._stopped()
        # Not inside `except`, whose error would replace _Stop as the context of the next one.
        if self._has_odd_length:
            return self._mend_length()
        if self._done or self._body.problem:
            return self._body.problem
        if self._response.status:  # chunk sizes, extensions and trailers must not be endless either
            return Problem.TOO_LARGE if self._received > self._limit + MAX_HEAD_BYTES else None
        return Problem.TOO_LARGE if self._received >= MAX_HEAD_BYTES else None

    @property
    def ends_at_close(self) -> bool:
        return self._response.status != 0 and not (b"content-length" in self._named or self._is_chunked())

    def _is_chunked(self) -> bool:
        return self._named.get(b"transfer-encoding", b"").lower().endswith(b"chunked")

    def finish(self) -> bytes:
        """End the response, whole or not. Gives the bytes that are in neither its headers nor its body."""
        packets, response = self._packets, self._response
        self._packets = []
        del self._response  # an idle connection must not keep the body alive
        if not response.status:
            return b"".join(packets)
        if self._reason:
            response.headers += reason_header(self._reason)
        if not self._done and self._is_chunked():  # the parser reports a trailer only after the next line
            _, last_chunk, trailers = b"".join(packets).rpartition(b"\r\n0\r\n")
            if last_chunk and len(trailers) > len(self._unparsed):
                return trailers
        return self._unparsed

    def _feed_across_head_limit(self, within: bytes, beyond: bytes) -> Problem | None:
        outcome = self.feed(within)
        if outcome is None:
            return self.feed(beyond)
        if self._done:
            self._response.stray += beyond
            self.reusable = False
        return outcome

    def _mend_length(self) -> Problem | None:
        """The parser has stopped at a Content-Length. Once the head is whole, mend it and start again."""
        raw = b"".join(self._packets)
        self._packets = [raw]
        start = _FINAL_STATUS_LINE.search(raw)
        end = _END_OF_HEAD.search(raw, start.end()) if start else None
        if not (start and end):
            return Problem.TOO_LARGE if self._received >= MAX_HEAD_BYTES else None
        head = with_one_length(raw[start.start() : end.end()])
        if head is None:
            return Problem.BROKEN
        self._parser, self._packets = _new_parser(self), []
        self._response.headers.clear()
        self.begin(self._response, self._body, self._head_only)
        return self.feed(raw[: start.start()] + head + raw[end.end() :])

    def _stopped(self) -> Problem:
        raw = b"".join(self._packets)
        if self._trimmed:  # where it stopped cannot be found without the start, so keep all that is left
            self.reusable = False
            if not self._done:
                self._unparsed = raw
                return Problem.BROKEN
            self._response.stray = raw
            return self._body.problem
        end = _stopping_point(raw, len(raw) - len(self._packets[-1]), self._head_only)
        if not self._done:
            # From the start of the line, so that no word is cut in two.
            self._unparsed = raw[raw.rfind(b"\n", 0, end - 1) + 1 :]
            return Problem.BROKEN
        if raw[end:].strip(b"\r\n"):
            self._response.stray = raw[end:]
            self.reusable = False
        elif self._head_only:
            self._parser = _new_parser(self)
        return self._body.problem

    # httptools calls the rest.

    def on_message_begin(self) -> None:
        if self._done:
            raise _Stop

    def on_header(self, name: bytes, value: bytes) -> None:
        self._response.headers.append((name.lower(), value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        status, headers = self._parser.get_status_code(), self._response.headers
        if status < 200:
            if status < 100 or status == 101:
                raise _Stop
            self._first_header = len(headers)
            return
        self._response.status, self._named = status, dict(headers[self._first_header :])
        if not self._packets[0].startswith(b"HTTP/1.1 200 OK\r\n"):
            status_line = _FINAL_STATUS_LINE.search(b"".join(self._packets))
            self._reason = status_line[1].strip() if status_line else b""
        if not _CODINGS.isdisjoint(self._named):
            codings = [value for name, value in headers[self._first_header :] if name in _CODINGS]
            self._body.decode_as(b",".join(codings))
        if self._head_only:  # the parser cannot be told that no body follows
            self.on_message_complete()
            raise _Stop

    def on_body(self, data: bytes) -> None:
        if not self._response.status:
            raise _Stop
        self._body.add(data)
        if self._body.received > SMALL_BYTES and len(self._packets) > 1:  # or a large body is held twice
            self._packets, self._trimmed = self._packets[-1:], True

    def on_message_complete(self) -> None:
        if self._response.status:
            self._done = True
            self.reusable = self._parser.should_keep_alive()


class _TrialParser:
    """Parses only to learn whether a response ends, or breaks, within some bytes."""

    def __init__(self, head_only: bool) -> None:
        self._head_only = head_only
        self._parser = _new_parser(self)

    def stops_in(self, raw: memoryview) -> bool:
        try:
            self._parser.feed_data(raw)
        except (HttpParserError, HttpParserUpgrade):
            return True
        return False

    def on_headers_complete(self) -> None:
        if self._head_only:
            self.on_message_complete()

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() >= 200:
            raise _Stop


def _stopping_point(raw: bytes, earliest: int, head_only: bool) -> int:
    """httptools does not say where it stopped, so search for the shortest prefix that stops it."""
    view = memoryview(raw)
    return bisect_left(
        range(len(raw)), True, earliest, key=lambda n: _TrialParser(head_only).stops_in(view[:n])
    )


def _new_parser(callbacks: object) -> HttpResponseParser:
    parser = HttpResponseParser(callbacks)
    # Slips that ordinary clients forgive. They endanger a proxy, but we forward nothing.
    parser.set_dangerous_leniencies(
        lenient_headers=True,
        lenient_chunked_length=True,
        lenient_optional_cr_before_lf=True,
        lenient_spaces_after_chunk_size=True,
    )
    return parser
