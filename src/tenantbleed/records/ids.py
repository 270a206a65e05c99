"""Whether an id that one caller was given can name another record for another caller."""

import binascii
import re
from base64 import urlsafe_b64decode
from collections import Counter
from collections.abc import Container, Iterable
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from tenantbleed.model.vocabulary import Boundary

SHORTEST_UNGUESSABLE = 15
TOKEN = re.compile(rf"[A-Za-z0-9]{{{SHORTEST_UNGUESSABLE},}}")
# Who makes each write that is sent only to show the order of ids: 0 is one caller, and 1 the other.
# Two counters that happen to be level can pass a strict alternation, but not three writes in a row.
ALTERNATION = (0, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0, 1, 0, 1)

_TURNS_TO_SHARE = 8
_FEWEST_DIGITS = 7  # different ones; a counter that is padded to look like a UUID has fewer
_HEADROOM = 8  # ids that a tenant might be given between a read and the change after it
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_LAST_UUID = re.compile(rf"{_UUID.pattern}\W*$", re.IGNORECASE)
_LONG_HEX = re.compile(r"[0-9a-f]{32}\W*$", re.IGNORECASE)
_BARE_UUID = re.compile(r"(?<![0-9a-f])[0-9a-f]{12}[47][0-9a-f]{3}[89ab][0-9a-f]{15}\W*$", re.IGNORECASE)
_NAME_BASED = re.compile(r"-[35][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}\W*$", re.IGNORECASE)
_KIND_OF_CHARACTER = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
_COUNTER = re.compile(r"(?<![0-9])[0-9]{1,9}(?=[\]}\"]*$)")
_NUMBERED_WITHIN = re.compile(r"[^A-Za-z0-9][0-9]{1,9}[\]}\"]*$")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{6,400}={0,2}|[A-Za-z0-9]+==?")  # `N12` is a counter as it stands
_TEXT_WITH_A_DIGIT = re.compile(rb"[ -/:-~]*[0-9][ -~]*")


class Numbering(Enum):
    UNKNOWN = auto()
    UNIQUE = auto()  # no two records ever have one id
    RANDOM = auto()  # as many random digits as a UUID, but a hash of a counter would look the same
    SHARED = auto()  # one counter serves both callers, though a freed id may be given again
    SCOPED = auto()  # each caller may have a record of its own under the id


class IdSpace:
    """What a run has learnt of one resource's ids."""

    def __init__(self, *, declared_unique: bool = False) -> None:
        self._declared_unique = declared_unique
        self._has_random_uuids = False
        self._repeats = False  # one id has named two records
        self._turns = Counter[Boundary]()
        self._scoped: set[Boundary] = set()

    def learn(self, record_id: Any) -> None:
        """Among UUIDs with every digit random, a few look like those that are made from a name."""
        self._has_random_uuids = self._has_random_uuids or is_random_uuid(record_id)

    def learn_order(self, boundary: Boundary, earlier: Any, later: Any, *, turns_back: bool) -> None:
        """Takes the ids of two writes in a row, by callers on either side of the boundary.

        The sequence `turns_back` if the later writer also wrote just before the earlier one.
        """
        if str(earlier) == str(later):
            self._declared_unique, self._repeats = False, True
        if _rank(earlier) >= _rank(later):
            self._scoped.add(boundary)
        self._turns[boundary] += turns_back

    def learn_clash(self, boundary: Boundary) -> None:
        """An owner's id named another record for a caller across the boundary."""
        self._repeats = True
        self._scoped.add(boundary)

    def is_unique(self, record_id: Any) -> bool:
        return self.numbering(record_id, "tenant") in (Numbering.UNIQUE, Numbering.RANDOM)

    def numbering(self, record_id: Any, boundary: Boundary) -> Numbering:
        text = _decoded(record_id)
        # One hash in 32 has the form of a UUID with no hyphens, so those count as merely random.
        is_uuid = _LAST_UUID.search(text) and (self._has_random_uuids or is_random_uuid(text))
        if self._declared_unique or is_uuid:
            return Numbering.UNIQUE
        if not self._repeats and _LONG_HEX.search(text) and _has_many_digits(text):
            return Numbering.RANDOM
        if boundary in self._scoped:
            return Numbering.SCOPED
        return Numbering.SHARED if self._turns[boundary] >= _TURNS_TO_SHARE else Numbering.UNKNOWN


def boundary_between(one: tuple[str, str], other: tuple[str, str]) -> Boundary | None:
    """Each is a tenant and a user."""
    return None if one == other else "user" if one[0] == other[0] else "tenant"


def is_random_uuid(record_id: Any) -> bool:
    """Versions 3 and 5 are hashes of a name, which two tenants may both use. A prefix may lead the UUID."""
    text = _decoded(record_id)
    is_uuid = _LAST_UUID.search(text) or _BARE_UUID.search(text)
    return bool(is_uuid) and not _NAME_BASED.search(text) and _has_many_digits(text)


def may_be_reissued(value: Any, namespace: str, secrets: Container[object]) -> bool:
    """Whether a database that has been reset could give this value of a set-up to someone else."""
    text = str(value)
    is_random = is_random_uuid(text) or (_LONG_HEX.search(text) and _has_many_digits(text))
    return not (is_random or namespace in text or text in secrets)


def _has_many_digits(text: str) -> bool:
    return len(set(text[-32:])) > _FEWEST_DIGITS


def is_unguessable(record_id: Any) -> bool:
    """Whether it looks drawn at random. A scrambled counter does too, so this does not make it unique."""
    text = _decoded(record_id).rpartition("/")[2]  # what comes before may be a parent's id
    if _NUMBERED_WITHIN.search(text):
        return False
    tokens = [found.replace("-", "") for found in _UUID.findall(text)] + TOKEN.findall(text)
    return any(len(set(token)) >= 9 and len(_KIND_OF_CHARACTER.findall(token)) >= 4 for token in tokens)


def number_in(record_id: Any) -> int | None:
    """None unless the id ends in a plain counter."""
    found = None if is_unguessable(record_id) else _COUNTER.search(_decoded(record_id))
    return int(found[0]) if found else None


def is_within_reach(record_id: Any, latest: Iterable[Any]) -> bool:
    """Whether a counter that has just given the `latest` ids has passed this one, or soon will."""
    number, reached = number_in(record_id), [each for each in map(number_in, latest) if each is not None]
    return number is not None and bool(reached) and number <= max(reached) + _HEADROOM


def _rank(record_id: Any) -> tuple[int, str]:
    """Orders numbers, numbers with a prefix, and ids that begin with the time."""
    text = _decoded(record_id)
    return len(text), text


def _decoded(record_id: Any) -> str:
    """GraphQL's global ids look random, but are the base64 of a text such as `Note:12`."""
    text = str(record_id)
    if _BASE64.fullmatch(text):
        with suppress(binascii.Error):
            if _TEXT_WITH_A_DIGIT.fullmatch(inner := urlsafe_b64decode(f"{text}==")):
                return inner.decode()
    return text
