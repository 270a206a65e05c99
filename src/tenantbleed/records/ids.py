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
_UUIDS_TO_TRUST = 3  # one hash in 16 has some UUID's version by chance, and one run in 65,000 has three alike
_FEWEST_DIGITS = 7  # different ones; a counter that is padded to look like a UUID has fewer
_HEADROOM = 8  # ids that a tenant might be given between a read and the change after it
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# Versions 1, 4, 6 and 7 come from chance or the clock. Versions 3 and 5 are hashes of a name.
_VERSIONED = re.compile(
    r"(?:[0-9a-f]{8}-[0-9a-f]{4}-([1467])[0-9a-f]{3}-[89ab][0-9a-f]{3}-"
    r"|(?<![0-9a-f])[0-9a-f]{12}([47])[0-9a-f]{3}[89ab][0-9a-f]{3})[0-9a-f]{12}\W*$",
    re.IGNORECASE,
)
_KIND_OF_CHARACTER = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
_COUNTER = re.compile(r"(?<![0-9])[0-9]{1,9}(?=[\]}\"]*$)")
_NUMBERED_WITHIN = re.compile(r"[^A-Za-z0-9][0-9]{1,9}[\]}\"]*$")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{6,400}={0,2}|[A-Za-z0-9]+==?")  # `N12` is a counter as it stands
_TEXT_WITH_A_DIGIT = re.compile(rb"[ -/:-~]*[0-9][ -~]*")


class Numbering(Enum):
    UNKNOWN = auto()
    UNIQUE = auto()  # no two records ever have one id
    SHARED = auto()  # one counter serves both callers, though a freed id may be given again
    SCOPED = auto()  # each caller may have a record of its own under the id


class IdSpace:
    """What a run has learnt of one resource's ids."""

    def __init__(self, *, declared_unique: bool = False) -> None:
        self._declared_unique = declared_unique
        self._versions = Counter[str]()  # of the ids that writes were given; empty for one that is no UUID
        self._clashes = False  # one id has named two records
        self._turns = Counter[Boundary]()
        self._scoped: set[Boundary] = set()

    def learn(self, record_id: Any) -> None:
        """For each id that the service gives to a write."""
        self._versions[_version(record_id)] += 1

    def learn_order(self, boundary: Boundary, earlier: Any, later: Any, *, turns_back: bool) -> None:
        """Takes the ids of two writes in a row, by callers on either side of the boundary.

        The sequence `turns_back` if the later writer also wrote just before the earlier one.
        """
        if str(earlier) == str(later):
            self._declared_unique, self._clashes = False, True
        if _rank(earlier) >= _rank(later):
            self._scoped.add(boundary)
        self._turns[boundary] += turns_back

    def learn_clash(self, boundary: Boundary) -> None:
        """An owner's id named another record for a caller across the boundary."""
        self._clashes = True
        self._scoped.add(boundary)

    def is_unique(self, record_id: Any) -> bool:
        """As far as is known yet. A change across a boundary in an account in use asks `numbering`."""
        return self._declared_unique or (len(self._versions) <= 1 and is_random_uuid(record_id))

    def numbering(self, record_id: Any, boundary: Boundary) -> Numbering:
        """Random digits prove nothing, since a hash of each tenant's counter has them too."""
        is_borne_out = self._declared_unique or self._versions.total() >= _UUIDS_TO_TRUST
        if is_borne_out and not self._clashes and self.is_unique(record_id):
            return Numbering.UNIQUE
        if boundary in self._scoped:
            return Numbering.SCOPED
        return Numbering.SHARED if self._turns[boundary] >= _TURNS_TO_SHARE else Numbering.UNKNOWN


def boundary_between(one: tuple[str, str], other: tuple[str, str]) -> Boundary | None:
    """Each is a tenant and a user."""
    return None if one == other else "user" if one[0] == other[0] else "tenant"


def is_random_uuid(record_id: Any) -> bool:
    """Whether it ends in a UUID whose version says that it was made from no name or number."""
    return bool(_version(record_id))


def _version(record_id: Any) -> str:
    found = _VERSIONED.search(_decoded(record_id))
    return found[1] or found[2] if found and len(set(found[0])) > _FEWEST_DIGITS else ""


def may_be_reissued(value: Any, namespace: str, secrets: Container[object]) -> bool:
    """Whether a database that has been reset could give this value of a set-up to someone else."""
    text = str(value)
    return not (is_random_uuid(text) or namespace in text or text in secrets)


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
