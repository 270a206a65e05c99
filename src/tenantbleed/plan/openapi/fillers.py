"""A valid value for a required field that means nothing to a run."""

import math
import random
import re
import uuid
from typing import Any

from rstr.xeger import Xeger

from tenantbleed.plan.documents import Bare
from tenantbleed.plan.openapi.shapes import Shape, number, text
from tenantbleed.plan.openapi.words import words
from tenantbleed.plan.variables import as_literal

_LONGEST = 1000
_RARE_NUMBER = 31_013  # it fits two bytes
# These stand for {slug} and {title} when a field's rules are tried.
_WORD = "babebibobubadadedido"
_TITLE = "babebibobuba dadedido fafefifo"
# One record at a time has such a flag, so setting it on ours would clear it on a customer's.
RANKS = frozenset(("default", "primary", "main", "current"))
# The addresses are ones that are reserved never to lead anywhere.
_FORMATS = {
    "date-time": "2099-01-01T00:00:00Z",
    "date": "2099-01-01",
    "time": "12:00:00Z",
    "duration": "P1D",
    "uuid": "{uuid}",
    "email": "{slug}@example.invalid",
    "uri": "https://example.invalid/",
    "url": "https://example.invalid/",
    "hostname": "example.invalid",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "byte": "dGVzdA==",
    "base64": "dGVzdA==",
    "color": "#336699",
}


def stated_value(shape: Shape) -> Any:
    """What the file itself offers, or None."""
    offered = shape.example if not shape.choices or shape.example in shape.choices else None
    value = offered or next((each for each in shape.choices if "UNSPECIFIED" not in text(each)), None)
    if isinstance(value, Bare):
        return value.text if shape.kind == "string" else value.value
    return None if value is None else as_literal(value[:_LONGEST])


def filler(name: str, shape: Shape) -> Any:
    """Free text becomes {slug}, since the service may want it to differ from record to record."""
    rules = shape.rules
    known = _FORMATS.get(text(rules.get("format"))) or _FORMATS.get("".join(words(name)[-1:]))
    if known and shape.kind in ("string", "") and not shape.choices and "pattern" not in rules:
        return known
    takes_rank = shape.kind == "boolean" and not RANKS.isdisjoint(words(name))
    if not takes_rank and (stated := stated_value(shape)) is not None:
        return stated
    if shape.kind == "boolean":
        return False
    if shape.kind in ("integer", "number"):
        return _number(shape)
    if takes_word(shape):
        return "{slug}"
    if pattern := text(rules.get("pattern")):
        return as_literal(_matching(pattern))
    return "x" * min(int(number(rules.get("minLength")) or 1), _LONGEST)


def unused_key(name: str, shape: Shape) -> Any:
    """The file's example may be the key of a customer's record, which a write would then replace."""
    value, rules = filler(name, shape), shape.rules
    if shape.choices or shape.kind == "boolean" or "{" in str(value):
        return value
    if shape.kind in ("integer", "number"):
        return _number(shape, wanted=_RARE_NUMBER)
    if pattern := text(rules.get("pattern")):
        return "{slug}" if takes_word(shape) else as_literal(_matching(pattern))
    if "://" in str(value):
        return _FORMATS["url"] + "{slug}"
    shortened = _WORD[: int(number(rules.get("maxLength")) or len(_WORD))]
    return "{slug}" if takes_word(shape) else shortened if _takes(shape, shortened) else value


def takes_word(shape: Shape) -> bool:
    return _takes(shape, _WORD)


def takes_title(shape: Shape) -> bool:
    return _takes(shape, _TITLE)


def takes_uuid(shape: Shape) -> bool:
    return shape.kind in ("string", "") and _takes(shape, str(uuid.UUID(int=2**127 + 2**125)))


def _takes(shape: Shape, sample: str) -> bool:
    shortest, longest = (number(shape.rules.get(name)) for name in ("minLength", "maxLength"))
    if not (shortest or 0) <= len(sample) <= (longest or _LONGEST):
        return False
    try:
        return re.search(text(shape.rules.get("pattern"))[:_LONGEST], sample) is not None
    except (re.error, OverflowError, RecursionError):
        return True


def _number(shape: Shape, wanted: int = 1) -> int | float:
    """The allowed number that is nearest to `wanted`."""
    (least, above), (most, below) = (_bound(shape, end) for end in ("minimum", "maximum"))
    stated = number(shape.rules.get("multipleOf"))
    step = stated if stated and stated > 1e-9 else 1
    lowest = (
        -math.inf if least is None else math.floor(least / step) + 1 if above else math.ceil(least / step)
    )
    highest = math.inf if most is None else math.ceil(most / step) - 1 if below else math.floor(most / step)
    if lowest > highest and least is not None and most is not None:
        return (least + most) / 2  # no whole step lies between them
    value = round(min(max(math.ceil(wanted / step), lowest), highest) * step, 9)
    return int(value) if value == int(value) else value


def _bound(shape: Shape, name: str) -> tuple[float | None, bool]:
    """The bound, and whether it is itself left out: a flag says so in OpenAPI 3.0, and a number in 3.1."""
    exclusive = shape.rules.get(f"exclusive{name.title()}")
    if text(exclusive) in ("", "true", "false"):
        return number(shape.rules.get(name)), text(exclusive) == "true"
    return number(exclusive), True


class _BoundedRandom(random.Random):
    """Nested repeats in a pattern could ask for gigabytes."""

    repeats = 0

    def randint(self, a: int, b: int) -> int:
        """The fewest repeats that make the text non-empty."""
        self.repeats += max(a, 1)
        if self.repeats > _LONGEST:
            raise ValueError("the pattern asks for too long a text")
        return min(max(a, 1), b)


def _matching(pattern: str) -> str:
    try:
        made = Xeger(_BoundedRandom(0)).xeger(pattern[:_LONGEST])
    except (re.error, ValueError, LookupError, OverflowError, RecursionError):
        return "x"  # the service's refusal will name the field
    return made[:_LONGEST].encode(errors="replace").decode()
