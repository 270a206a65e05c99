"""Collects a response body: decompresses it as it comes, within a size limit, and loses nothing."""

from msgspec import Struct

from tenantbleed.model.problems import Problem
from tenantbleed.targets.transport.codings import CODINGS, Decoder

# Misconfigured servers name a charset, or "none", where they mean no coding.
_PLAIN = frozenset((b"", b"identity", b"chunked", b"none", b"utf-8", b"utf8", b"binary"))
_MAX_CODINGS = 3


class Body(Struct, eq=False):
    """`problem` is TOO_LARGE once there is no use in adding more; UNDECODABLE bytes are kept as they came."""

    _limit: int
    _parts: list[bytes] = []
    _decoders: tuple[Decoder, ...] = ()
    _undecoded: bool = False
    received: int = 0  # as sent
    size: int = 0  # decoded
    problem: Problem = Problem.NONE

    def decode_as(self, codings: bytes) -> None:
        """Take the value of Content-Encoding, before any of the body."""
        names = [name for part in codings.lower().split(b",") if (name := part.strip()) not in _PLAIN]
        if len(names) > _MAX_CODINGS or not CODINGS.issuperset(names):
            self._undecoded = True
        else:
            self._decoders = tuple(Decoder(name, self._limit) for name in reversed(names))

    def add(self, data: bytes) -> None:
        if self.problem:
            return
        self.received += len(data)
        if self.received > self._limit:
            data, self.problem = data[: self._limit - self.received], Problem.TOO_LARGE
        for decoder in self._decoders:
            data = decoder.feed(data)
            if decoder.room < 0:
                data = data[: decoder.room]
                self.problem = Problem.TOO_LARGE
        self._parts.append(data)
        self.size += len(data)

    def so_far(self) -> tuple[bytes, Problem]:
        """What has been decoded of a body that is still coming."""
        is_undecodable = self._undecoded and self.received
        return b"".join(self._parts), Problem.UNDECODABLE if is_undecodable else self.problem

    def finish(self) -> bytes:
        """All there is. Sets `problem` if that is not the whole of a well-formed body."""
        if self._decoders:
            self._parts += [decoder.leftover() for decoder in self._decoders]
            self._undecoded = not all(decoder.whole for decoder in self._decoders)
        if self._undecoded and self.received and not self.problem:
            self.problem = Problem.UNDECODABLE
        parts, self._parts, self._decoders = self._parts, [], ()  # so that the body is not held twice
        return b"".join(parts)
