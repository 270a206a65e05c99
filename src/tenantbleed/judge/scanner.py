"""Finds a run's markers in a response, however the service has re-spelt them, and says where one showed."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from tenantbleed.judge.encodings import HEX_RUN, RUN_SHAPE, without_tags
from tenantbleed.judge.readings import Readings, compile_signs, fold, unescaped
from tenantbleed.model.markers import DIGITS, PREFIX, Mark, Mint

_PREFIX: Final = PREFIX.encode()
_BLOCK: Final = 32 * 1024  # bytes searched at a time for a marker's position
_BLOCK_OVERLAP: Final = 4096
_GROUP: Final = 4**3  # digits of base64 that decode to whole bytes through three layers


class Sighting(NamedTuple):
    """Where and how a marker showed."""

    mark: Mark
    token: str
    position: int
    """The offset of its first byte, roughly so inside base64. It is 0 if only the whole text shows it."""
    encoding: str
    """One of plain, spaced, utf-16, escaped, markup, hex and base64."""


class Scanner:
    """Finds the markers that one mint wrote."""

    __slots__ = ("_mint",)

    def __init__(self, mint: Mint) -> None:
        self._mint = mint
        compile_signs()  # now, so that no reply's latency includes it

    def marks(self, data: bytes) -> list[Mark]:
        return self.marks_in(Readings(data))

    def marks_in_all(self, texts: list[bytes]) -> list[Mark]:
        return self.marks(b"\n".join(texts))

    def marks_in(self, readings: Readings) -> list[Mark]:
        """The distinct marks, in the order in which they first show."""
        mint, found = self._mint, {}
        for rest in readings.folded.split(_PREFIX)[1:]:
            token = _PREFIX + rest[:DIGITS]
            if mark := mint.known.get(token):
                found[token] = mark
            elif mark := mint.read(token):
                mint.remember(token, mark)
                found[token] = mark
        return [*found.values()]

    def locate(self, data: bytes, mark: Mark) -> Sighting | None:
        """Where `mark` shows in `data`, preferring a plain copy. It costs about as much as one scan."""
        text = self._mint.write(mark)
        token = text.encode()
        position = data.lower().find(token)
        if position >= 0:
            return Sighting(mark, text, position, "plain")
        for offset, block in _blocks(data):
            if _shows(token, block):
                start, end = _narrow(token, block)
                return Sighting(mark, text, offset + start, _encoding(block[start:end], token))
        if len(data) > _BLOCK and _shows(token, data):
            return Sighting(mark, text, 0, _encoding(data, token))
        return None


def find_words(data: bytes, words: Sequence[bytes]) -> list[int]:
    """The indexes of those lowercase `words` that `data` shows."""
    readings = Readings(data)
    return [index for index, word in enumerate(words) if readings.has_word(word)]


def _shows(token: bytes, data: bytes) -> bool:
    return token in Readings(data).folded


def _blocks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Overlapping slices with their offsets. One that starts inside base64 or hex starts on a whole group."""
    shape = data.translate(RUN_SHAPE).replace(b"\n", b" ")
    for at in range(0, len(data), _BLOCK):
        run_start = shape.rfind(b" ", 0, at) + 1
        start = at - (at - run_start) % _GROUP
        yield start, data[start : at + _BLOCK + _BLOCK_OVERLAP]


def _narrow(token: bytes, block: bytes) -> tuple[int, int]:
    """The shortest slice that shows `token`. Searching for it spares each decoder a map of offsets."""
    offsets = range(len(block) + 1)
    end = bisect_left(offsets, True, hi=len(block), key=lambda end: _shows(token, block[:end]))
    start = bisect_left(offsets, True, lo=1, hi=end, key=lambda start: not _shows(token, block[start:end]))
    return start - 1, end


def _encoding(excerpt: bytes, token: bytes) -> str:
    if token in fold(excerpt) and b"\\" not in excerpt:
        return "utf-16" if b"\0" in excerpt else "spaced"
    stages = unescaped(excerpt)
    if any(token in fold(stage) for stage in stages):
        return "escaped"
    if token in fold(without_tags(stages[-1])):
        return "markup"
    return "hex" if HEX_RUN.search(fold(stages[-1])) else "base64"
