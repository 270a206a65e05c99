"""A text together with all that it decodes to, so that a marker or a word is found however it is spelt.

One pass of Hyperscan finds the signs of every encoding, and only encodings that show a sign are undone.
Each reading is then folded to lowercase letters and digits, which undoes case, spacing and punctuation.
"""

import re
import string
import threading
from functools import cache
from typing import Any, Final

import hyperscan

from tenantbleed.judge.encodings import ESCAPES, LAYERS, NOT_ALPHANUMERIC
from tenantbleed.schedule.wording import OWN_WORD, SHORTEST_PREVIEW

_MOST_ESCAPES: Final = 8  # undone in one text
_MOST_LAYERS: Final = 3

_LOWER: Final = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_ESCAPED_BREAK: Final = re.compile(rb"\\[nrt]")  # too common to be worth a reading of its own
_BETWEEN_LETTERS: Final = rb"(?:[^a-z0-9]|\\[nrt]){0,16}"
_ALONE: Final = rb"(?:(?<![a-z])|(?<=\\[nrt]))(?:%b)(?![a-z])"

Signs = dict[int, list[int]]  # where each encoding's signs end, by its place in ESCAPES and then LAYERS


def fold(text: bytes) -> bytes:
    if b"\\" in text:
        text = _ESCAPED_BREAK.sub(b"", text)
    return text.translate(_LOWER, NOT_ALPHANUMERIC)


def stem(word: bytes) -> bytes:
    """What a folded text has if it shows the word. A backslash in front may have cost its first letter."""
    return word[1:SHORTEST_PREVIEW].translate(None, NOT_ALPHANUMERIC)


class Readings:
    __slots__ = ("_text", "folded")

    def __init__(self, text: bytes) -> None:
        if signs := _finder.signs_in(text):
            text = b" ".join(_decoded(text, signs, _MOST_LAYERS))
        self._text, self.folded = text, fold(text)

    def has(self, exact: str) -> bool:
        return exact.encode(errors="replace") in self._text

    def has_word(self, word: bytes) -> bool:
        """Whether a lowercase word is there in any case: whole, broken up, or cut short by a preview."""
        if stem(word) not in self.folded:
            return False
        lowered = self._text.lower()
        return word in lowered or re.search(_broken(word), lowered) is not None


def _broken(word: bytes) -> bytes:
    """A broken or shortened word must stand alone, or two neighbouring words would spell it by chance."""
    letters = [bytes([letter]) for letter in word.translate(None, NOT_ALPHANUMERIC)]
    spellings = [_BETWEEN_LETTERS.join(letters)]
    if len(word) == OWN_WORD and word.isalpha():
        spellings += [word[:length] for length in range(SHORTEST_PREVIEW, OWN_WORD)]
    return _ALONE % b"|".join(spellings)


def unescaped(text: bytes) -> list[bytes]:
    """`text` and what it becomes as each escape is undone."""
    return _stages(text, _finder.signs_in(text))[0]


def _stages(text: bytes, signs: Signs) -> tuple[list[bytes], Signs]:
    """Also gives the signs in the last stage.

    Every stage is kept, since what looked like an escape may have been punctuation, as in "7%3a".
    """
    stages = [text]
    while signs and len(stages) <= _MOST_ESCAPES:
        undone = (escape.decode(text, []) for index, escape in enumerate(ESCAPES) if index in signs)
        if (shorter := next((each for each in undone if len(each) < len(text)), None)) is None:
            break
        stages.append(text := shorter)
        signs = _finder.signs_in(text)
    return stages, signs


def _decoded(text: bytes, signs: Signs, layers: int) -> list[bytes]:
    texts, signs = _stages(text, signs)
    plainest = texts[-1]
    for index, layer in enumerate(LAYERS, len(ESCAPES)) if signs and layers else ():
        if index in signs:
            inner = layer.decode(plainest, signs[index])
            texts += _decoded(inner, _finder.signs_in(inner), layers - 1)
    return texts


@cache
def compile_signs() -> hyperscan.Database:
    signs = [
        (sign, index, 0 if encoding.is_local else hyperscan.HS_FLAG_SINGLEMATCH)
        for index, encoding in enumerate((*ESCAPES, *LAYERS))
        for sign in encoding.signs
    ]
    patterns, ids, flags = zip(*signs, strict=True)
    database = hyperscan.Database()
    database.compile(patterns, ids=ids, flags=flags)
    return database


class _SignFinder(threading.local):
    """Hyperscan's scratch space serves one scan at a time, so each thread has its own."""

    _scratch: hyperscan.Scratch | None = None

    def signs_in(self, text: bytes) -> Signs:
        database = compile_signs()
        if self._scratch is None:
            self._scratch = hyperscan.Scratch(database)
        signs: Signs = {}
        database.scan(text, _note, 0, signs, self._scratch)
        return signs


def _note(index: int, start: int, end: int, flags: int, signs: Any) -> None:
    signs.setdefault(index, []).append(end)


_finder = _SignFinder()
