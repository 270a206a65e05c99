"""The ways in which a service may re-spell text: how each one shows, and how to undo it.

A decoder may guess, and may decode too much: only a marker's keyed tag or an episode's own word is evidence.
Every decoder is linear in the length of its text.
"""

import re
import string
from binascii import a2b_base64, unhexlify
from collections.abc import Callable, Iterable, Iterator, Sequence
from html.entities import html5
from itertools import product
from typing import Final, NamedTuple

from tenantbleed.model.markers import LENGTH, PREFIX
from tenantbleed.schedule.wording import CONSONANTS, SHORTEST_PREVIEW, VOWELS

# What may stand between two characters without hiding them: spacing, punctuation, or an escaped line break.
_NOISE: Final = rb"(?:[^A-Za-z0-9]|\\[nrt])*"

_BASE64: Final = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/").encode()
NOT_ALPHANUMERIC: Final = bytes(set(range(256)) - set(_BASE64[:-2]))
_NOT_BASE64: Final = bytes(set(NOT_ALPHANUMERIC) - set(b"+/-_"))
_NOT_HEX: Final = bytes(set(range(256)) - set(string.hexdigits.encode()))
_STANDARD_BASE64: Final = bytes.maketrans(b"-_", b"+/")

# Stands for a dropped character, so that its neighbours cannot join into a new escape.
_GAP: Final = b"\n"
_BLANK_ESCAPE: Final = re.compile(rb'\\(?:[nrtbf"]|u(?!00[2-7])[0-9a-fA-F]{4}|x[0189a-fA-F][0-9a-fA-F])')
_ASCII_ESCAPE: Final = re.compile(rb"\\\\{0,7}(?:[uU]00|x)([2-7][0-9a-fA-F])")
_PERCENT: Final = re.compile(rb"%([0-9a-fA-F]{2})")
_ENTITY: Final = re.compile(rb"&(?:#([0-9]{1,8});?|#[xX]([0-9a-fA-F]{1,8});?|([A-Za-z][A-Za-z0-9]{1,31};))")
_TAG: Final = re.compile(rb"<\\*/?[A-Za-z][A-Za-z0-9:-]*(?:[\s+/\\][^<>]*)?>")

_SHORTEST_RUN: Final = LENGTH * 4 // 3
# Digits of base64 become "a", as does the backslash of JSON's "\/". Line breaks stay. The rest are spaces.
RUN_SHAPE: Final = bytes(
    ord("a") if byte in _BASE64 + b"-_\\" else byte if byte in b"\r\n" else ord(" ") for byte in range(256)
)
HEX_RUN: Final = re.compile(rb"[0-9a-fA-F]{%d,}" % _SHORTEST_RUN)
_TEXT: Final = re.compile(rb"[ -~]{%d,}" % SHORTEST_PREVIEW)
_BEFORE_SIGN, _AFTER_SIGN = 128, 512  # bytes decoded, which hold a whole marker however it is wrapped

# The letters that may stand in each place of a marker's prefix, and of a made-up word.
_PREFIX_PLACES: Final = [(letter + letter.upper()).encode() for letter in PREFIX]
_WORD_PLACES: Final = [each + each.upper() for each in (CONSONANTS, VOWELS)] * (SHORTEST_PREVIEW // 2)


class Encoding(NamedTuple):
    signs: Sequence[bytes]  # patterns, one of which matches wherever the encoding could hide something
    decode: Callable[[bytes, list[int]], bytes]  # takes the text, and where in it the signs end
    is_local: bool = False  # it needs every match of its signs, not only the first


def without_tags(text: bytes) -> bytes:
    return _TAG.sub(b"", text)


def _drop_blank_escapes(text: bytes) -> bytes:
    """Backslash escapes of characters that are neither letters nor digits become line breaks."""
    return _BLANK_ESCAPE.sub(_GAP, text)


def _unescape_backslashes(text: bytes, _: list[int]) -> bytes:
    return _ASCII_ESCAPE.sub(_hex_byte, _drop_blank_escapes(text))


def _hex_byte(match: re.Match[bytes]) -> bytes:
    return unhexlify(match[1])


def _entity(match: re.Match[bytes]) -> bytes:
    decimal, hexadecimal, name = match.groups()
    if name:
        known = html5.get(name.decode())
        return match[0] if known is None else known.encode("ascii", "ignore") or _GAP
    point = int(decimal) if decimal else int(hexadecimal, 16)
    return bytes([point]) if point < 0x80 else _GAP


def _decode_long_runs(text: bytes, _: list[int]) -> bytes:
    """Inside a long run of base64 or hex, a marker may be spaced, escaped or encoded again."""
    text = _drop_blank_escapes(text)
    shape, decoded, end = text.translate(RUN_SHAPE) + b" ", [], 0
    while (start := shape.find(b"a" * _SHORTEST_RUN, end)) >= 0:
        end = shape.find(b" ", start)
        run = text[start:end].translate(_STANDARD_BASE64, _NOT_BASE64)
        decoded.append(_from_hex(run) if HEX_RUN.fullmatch(run) else _from_base64(run))
    return b" ".join(decoded)


def _decode_base64_near(text: bytes, ends: list[int]) -> bytes:
    """The start of a group is unknown, and "+", "/", "-" and "_" may be digits or punctuation."""
    spellings = dict.fromkeys(
        window.translate(_STANDARD_BASE64, dropped)
        for window in _windows(text, ends)
        for dropped in (_NOT_BASE64, NOT_ALPHANUMERIC)
    )
    return _text_among(_from_base64(digits[skipped:]) for digits in spellings for skipped in range(4))


def _decode_hex_near(text: bytes, ends: list[int]) -> bytes:
    spellings = [window.translate(None, _NOT_HEX) for window in _windows(text, ends)]
    return _text_among(_from_hex(digits[skipped:]) for digits in spellings for skipped in range(2))


def _text_among(guesses: Iterable[bytes]) -> bytes:
    """Most of what the wrong guesses give is not text, and would only have to be decoded in its turn."""
    return b" ".join([b" ".join(_TEXT.findall(guess)) for guess in guesses])


def _windows(text: bytes, ends: list[int]) -> Iterator[bytes]:
    """The text around each sign. Windows that would overlap are one."""
    start = stop = 0
    for end in sorted(ends):
        if end - _BEFORE_SIGN > stop:
            yield _drop_blank_escapes(text[start:stop])
            start = end - _BEFORE_SIGN
        stop = end + _AFTER_SIGN
    yield _drop_blank_escapes(text[start:stop])


def _from_base64(digits: bytes) -> bytes:
    # Zero digits fill the last group, since a run may be cut anywhere.
    return a2b_base64(digits + b"A" * (-len(digits) % 4))


def _from_hex(digits: bytes) -> bytes:
    return unhexlify(digits[: len(digits) & ~1])


def _sign(places: Sequence[bytes], lead: int, width: int, digits: Sequence[bytes]) -> bytes:
    """A pattern for letters written `width` bits to a digit, leaving out their first `lead` bits."""
    classes = []
    for start in range(lead, 8 * len(places) - width + 1, width):
        first, second = places[start // 8], places[(start + width - 1) // 8]
        shift = 16 - start % 8 - width
        values = {(high << 8 | low) >> shift & (1 << width) - 1 for high, low in product(first, second)}
        classes.append(b"[%b]" % b"".join(digits[value] for value in sorted(values)))
    return _NOISE.join(classes)


_BASE64_DIGITS: Final = [bytes([digit]) for digit in _BASE64]
_HEX_DIGITS: Final = [b"%x%X" % (value, value) for value in range(16)]
# Each sign starts at a digit that is rare in prose, which lets Hyperscan skip most text. The prefix needs one
# for each of base64's three alignments. A word needs one, since some group of it always begins with a vowel.
_BASE64_SIGNS: Final = [
    *(_sign(_PREFIX_PLACES, lead, 6, _BASE64_DIGITS) for lead in (8, 10, 12)),
    _sign(_WORD_PLACES[1:8], 6, 6, _BASE64_DIGITS),
]
_HEX_SIGNS: Final = [_sign(places, 0, 4, _HEX_DIGITS) for places in (_PREFIX_PLACES, _WORD_PLACES)]

# Each of these rewrites the whole text, and they are undone one at a time in this order.
ESCAPES: Final = (
    Encoding([rb"\x00"], lambda text, _: text.replace(b"\0", b"")),  # UTF-16 and UTF-32
    Encoding([rb"\\(?:[bfxU]|u(?:[^0]|0[^0]|00[^c-fC-F]))"], _unescape_backslashes),  # but for accents
    Encoding([_ENTITY.pattern], lambda text, _: _ENTITY.sub(_entity, text)),
    Encoding([_PERCENT.pattern], lambda text, _: _PERCENT.sub(_hex_byte, text)),
)
# Each of these gives a further text from the unescaped one, which may have escapes and layers of its own.
LAYERS: Final = (
    Encoding([_TAG.pattern], lambda text, _: without_tags(text)),  # as a highlighter splits a word
    Encoding([rb"[A-Za-z0-9+/_\\-]{%d}" % _SHORTEST_RUN], _decode_long_runs),
    Encoding(_BASE64_SIGNS, _decode_base64_near, is_local=True),
    Encoding(_HEX_SIGNS, _decode_hex_near, is_local=True),
)
