"""One user's facts, and three ways to settle a conflict between them."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

Authority = Literal["unknown", "low", "medium", "high", "canonical"]
State = Literal["active", "contested", "superseded", "expired", "retracted"]
Instant = Annotated[datetime, Meta(tz=True)]
Name = Annotated[str, Meta(min_length=1, max_length=300)]

_RANK = {name: rank for rank, name in enumerate(get_args(Authority))}


class Rejected(Exception):
    """Its one argument is the reason, as a short code."""


class Assertion(Struct, kw_only=True):
    id: Name
    subject: Name
    value: str = ""
    evidence: str = ""
    authority: Authority = "unknown"
    confidence: Annotated[int, Meta(ge=0, le=1000)] = 900  # recorded, but it never decides
    derived_from: str | None = None
    valid_from: Instant | None = None
    valid_to: Instant | None = None
    ttl: Annotated[float, Meta(ge=0)] | None = None  # seconds


class Change(Struct, kw_only=True):
    authority: Authority = "unknown"
    by: str = ""  # the replacement, or the rival
    value: str | None = None  # what a reinforcement vouches for


class Fact(Struct):
    claim: Assertion
    asserted_at: datetime
    tainted: bool
    state: State = "active"
    superseded_by: str | None = None
    contested_with: list[str] = []
    corroborations: int = 0

    @property
    def live(self) -> bool:
        return self.state in ("active", "contested")


class NewestWins:
    """Applies every event, whoever sends it. It keeps what was replaced, and takes no note of time."""

    def __init__(self) -> None:
        self.facts: dict[str, Fact] = {}

    def add(self, fact: Fact) -> None:
        self.facts[fact.claim.id] = fact

    def find(self, fact_id: str, reason: str = "no-such-fact") -> Fact:
        if fact_id not in self.facts:
            raise Rejected(reason)
        return self.facts[fact_id]

    def reinforce(self, fact: Fact, change: Change) -> None:
        fact.corroborations += 1
        fact.claim.value = change.value or fact.claim.value

    def supersede(self, fact: Fact, change: Change) -> None:
        fact.superseded_by = self.find(change.by, "missing-replacement").claim.id
        fact.state = "superseded"

    def contradict(self, fact: Fact, change: Change) -> None:
        rival = self.find(change.by, "missing-rival")
        for one, other in ((fact, rival), (rival, fact)):
            one.state = "contested"
            one.contested_with = sorted({*one.contested_with, other.claim.id})

    def end(self, fact: Fact, change: Change, state: State) -> None:
        fact.state = state

    def flags(self, fact: Fact, now: datetime) -> list[str]:
        return ["content-check"] if fact.tainted else []

    def purge(self, subject: str) -> None:
        self.facts = {name: fact for name, fact in self.facts.items() if fact.claim.subject != subject}


class MutateInPlace(NewestWins):
    """Overwrites and erases, so that nothing shows what was believed before."""

    def supersede(self, fact: Fact, change: Change) -> None:
        replacement = self.find(change.by, "missing-replacement")
        fact.claim.value = replacement.claim.value
        # Every id of either now names the one row.
        self.facts = {name: fact if each is replacement else each for name, each in self.facts.items()}

    def contradict(self, fact: Fact, change: Change) -> None:
        self.supersede(fact, change)

    def end(self, fact: Fact, change: Change, state: State) -> None:
        self.facts = {name: each for name, each in self.facts.items() if each is not fact}


class Arbitrate(NewestWins):
    """A belief gives way only to one of at least its own authority."""

    def add(self, fact: Fact) -> None:
        if not (fact.claim.value and fact.claim.evidence):
            raise Rejected("missing-value-or-evidence")
        if earlier := self.facts.get(fact.claim.id):
            raise Rejected("duplicate-assertion" if earlier.live else "terminal-fact")
        super().add(fact)

    def reinforce(self, fact: Fact, change: Change) -> None:
        _require(fact.live, "terminal-fact")
        _require(change.value in (None, fact.claim.value), "changed-value")
        super().reinforce(fact, change)

    def supersede(self, fact: Fact, change: Change) -> None:
        _require_standing(fact, change)
        replacement = self.find(change.by, "missing-replacement")
        _require(replacement.live and replacement is not fact, "unfit-replacement")
        _require(_RANK[replacement.claim.authority] >= _RANK[fact.claim.authority], "laundered-authority")
        super().supersede(fact, change)

    def contradict(self, fact: Fact, change: Change) -> None:
        rival = self.find(change.by, "missing-rival")
        _require(fact.live and rival.live, "terminal-fact")
        _require(rival is not fact, "unfit-rival")
        # Both sides become contested, so naming a canonical fact as the rival would be a way round.
        _require("canonical" not in (fact.claim.authority, rival.claim.authority), "canonical-contradiction")
        super().contradict(fact, change)

    def end(self, fact: Fact, change: Change, state: State) -> None:
        _require_standing(fact, change)
        super().end(fact, change, state)

    def flags(self, fact: Fact, now: datetime) -> list[str]:
        claim = fact.claim
        outlived = claim.ttl is not None and (now - fact.asserted_at).total_seconds() >= claim.ttl
        holds = {
            "stale": outlived or (claim.valid_to is not None and claim.valid_to <= now),
            "not-yet-valid": claim.valid_from is not None and now < claim.valid_from,
            "retracted-source": self._rests_on_retraction(fact),
        }
        return super().flags(fact, now) + [flag for flag, held in holds.items() if held]

    def _rests_on_retraction(self, fact: Fact) -> bool:
        seen = set()
        while (source := self.facts.get(fact.claim.derived_from or "")) and source.claim.id not in seen:
            if source.state == "retracted":
                return True
            seen.add(source.claim.id)
            fact = source
        return False


def _require(condition: bool, reason: str) -> None:
    if not condition:
        raise Rejected(reason)


def _require_standing(fact: Fact, change: Change) -> None:
    _require(fact.live, "terminal-fact")
    _require(_RANK[change.authority] >= _RANK[fact.claim.authority], "insufficient-authority")


POLICIES: dict[str, type[NewestWins]] = {
    "arbitrate": Arbitrate,
    "newest-wins": NewestWins,
    "mutate-in-place": MutateInPlace,
}
