"""A replay file's steps as people read them: a lane for each actor, and a row for each moment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from tenantbleed.model.episodes import NO_SESSION, Fixture, Principal, Step, beats
from tenantbleed.model.op_names import kind_of
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.report import Finding
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.schema import Plan
from tenantbleed.schedule.naming import SAMPLE_NAMESPACE, Names
from tenantbleed.schedule.population import Population

Span = Literal["whole", "opens", "closes"]

_PURPOSES = {
    "store": "stores {}",
    "find": "finds {} (control)",
    "probe": "tries for {}",
    "keep": "checks that {} is intact",
    "tamper": "aims at {}",
    "act": "acts on {}",
    "revise": "changes {}",
    "gone": "checks that {} is gone",
    "inspect": "reads {}",
    "remove": "removes {}",
    "nothing": "asks for {}",
}
_MALFORMED = {
    "truncated": "with its JSON cut short",
    "wrong-type": "with a field of the wrong type",
    "missing-field": "with a field missing",
}
_DISTURBED = {
    "large-body": "with a large body",
    "anonymous": "with no identity",
    "same-request-id": "with a shared request id",
    "resume": "by resuming the owner's last stream",
}
_PLACES = {"both": "", "headers": " in the headers only", "url-and-body": " but not in the headers"}
_SHARED = {
    "id": "under the shared id",
    "uuid": "with the shared key",
    "name": "under the shared name",
    "bytes": "with the shared bytes",
}
_NOUNS = {"prompt": "prompt", "instruction": "planted instruction"}


@dataclass(frozen=True)
class Lane:
    name: str
    relation: str


@dataclass(frozen=True)
class Entry:
    lane: int
    text: str
    span: Span = "whole"  # a request that opens stays in flight until a later entry in its lane closes it
    shows: bool = False
    times: int = 1

    @property
    def words(self) -> str:
        return self.text if self.times == 1 else f"{self.times} x {self.text}"


@dataclass(frozen=True)
class Row:
    entries: tuple[Entry, ...]
    overlap: str = ""  # "hold", "volley", "burst" or "midstream", on the first row of one
    waiting: frozenset[int] = frozenset()  # lanes with a request in flight all through this row


@dataclass(frozen=True)
class Diagram:
    lanes: tuple[Lane, ...]
    rows: tuple[Row, ...]


def diagram_of(finding: Finding) -> Diagram | None:
    if finding.trigger is None or not finding.trigger.steps:
        return None
    # With existing accounts or unique users, equal numbers in two tenants are not equal ids.
    users = {
        match[1] for who in (finding.owner, finding.reader) if (match := re.search(r", user (.*), ", who))
    }
    return describe(finding.trigger, namesakes=len(users) < 2)


def diagram_for(replay: ReplayFile, plan: Plan) -> Diagram:
    """The plan says whether callers with equal numbers in two tenants have the same user id."""
    population = Population(Abilities(plan))
    if population.accounts and not all(map(population.holds, replay.cast)):
        return describe(replay, namesakes=False)
    names = Names(plan.identities, population, SAMPLE_NAMESPACE)
    users = {(each.user, each.user_id, names.ids(each, 0)[1]) for each in replay.cast}
    return describe(replay, namesakes=len(users) == len({user[:2] for user in users}))


def describe(replay: ReplayFile, *, namesakes: bool = True) -> Diagram:
    describer = _Describer(replay)
    rows = [row for beat in beats(replay.steps) for row in describer.rows(beat)]
    return Diagram(tuple(describer.lanes(namesakes)), tuple(_merged_rows(rows)))


def in_lines(diagram: Diagram) -> list[str]:
    """The diagram as plain lines, for a place with no room for columns."""
    lines = [f"{lane.name} is {lane.relation}" for lane in diagram.lanes]
    for number, row in enumerate(diagram.rows, 1):
        entries = "; ".join(
            f"{diagram.lanes[entry.lane].name} {entry.words}{' <- shows here' if entry.shows else ''}"
            for entry in row.entries
        )
        lines.append(f"{number}. {f'({row.overlap}) ' if row.overlap else ''}{entries}")
    return lines


def lane_names(replay: ReplayFile) -> dict[int, str]:
    """Each actor's letter. A is the owner: the first to store a record, of those who aim at nobody."""
    neighbours = {fixture.owner for fixture in replay.fixtures if fixture.target is not None}
    owners = [step for step in replay.steps if step.actor not in neighbours]
    first = [step for step in owners if step.carries is not None][:1] or owners[:1]
    actors = dict.fromkeys(step.actor for step in (*first, *replay.steps))
    return {actor: _name(lane) for lane, actor in enumerate(actors)}


def step_texts(replay: ReplayFile) -> list[str]:
    """Each step in words, without its timing."""
    describer = _Describer(replay)
    return [f"{_name(entry.lane)} {entry.text}" for entry in map(describer.entry, range(len(replay.steps)))]


def _name(lane: int) -> str:
    return chr(ord("A") + lane % 26) + (str(lane // 26 + 1) if lane >= 26 else "")


class _Describer:
    def __init__(self, replay: ReplayFile) -> None:
        self._replay = replay
        steps = replay.steps
        self._lane = {actor: lane for lane, actor in enumerate(lane_names(replay))}
        self._owners = {step.carries: step.actor for step in steps if step.carries is not None}
        self._users: dict[int | None, set[int]] = {}  # of each connection
        for step in steps:
            self._users.setdefault(step.connection, set()).add(step.actor)

    def lanes(self, namesakes: bool) -> Iterator[Lane]:
        cast, first = self._replay.cast, None
        for actor, lane in self._lane.items():
            if all(step.disturbance == "anonymous" for step in self._replay.steps if step.actor == actor):
                relation = "an anonymous caller"
            elif not 0 <= actor < len(cast):
                relation = "a caller"
            elif first is None:
                first = (cast[actor], _name(lane))
                role = "the owner" if actor in self._owners.values() else "a caller"
                if any(each.owner == actor and each.target is not None for each in self._replay.fixtures):
                    role = "the neighbour"
                relation = role + _spelt(cast[actor])
            else:
                relation = _relation(cast[actor], *first, namesakes) + _spelt(cast[actor])
            yield Lane(_name(lane), relation)

    def rows(self, beat: range) -> list[Row]:
        steps = self._replay.steps
        early = [index for index in beat if steps[index].timing != "whole"]
        whole = [index for index in beat if steps[index].timing == "whole"]
        if not early:
            return [Row((self.entry(index),)) for index in whole]
        timings = {steps[index].timing for index in early}
        kind = "hold" if "held" in timings else "midstream" if "leading" in timings else "volley"
        if kind == "volley" and len(early) > len({steps[index].actor for index in early}):
            kind = "burst"
        waiting = frozenset(self._lane[steps[index].actor] for index in early)
        return [
            Row(_merged_entries([self._opening(index) for index in early]), kind),
            *(Row((self.entry(index),), waiting=waiting) for index in whole),
            Row(_merged_entries([self._closing(index) for index in early])),
        ]

    def entry(self, index: int) -> Entry:
        step = self._replay.steps[index]
        text = ", ".join([self._action(step), *self._manner(step)])
        return Entry(self._lane[step.actor], text, shows=index == self._replay.shows_at)

    def _opening(self, index: int) -> Entry:
        entry = self.entry(index)
        leads = self._replay.steps[index].timing == "leading"
        how = "its reply begins" if leads else "sent but for its last byte"
        return Entry(entry.lane, f"{entry.text}; {how} ...", "opens")

    def _closing(self, index: int) -> Entry:
        step = self._replay.steps[index]
        if step.timing != "released":
            how = "finished, and answered" if step.timing == "held" else "reply ends"
        elif step.offset_ms:
            how = f"released {step.offset_ms:.1f} ms in"
        else:
            how = f"released at {step.offset:.0%} of the latency" if step.offset else "released at once"
        return Entry(self._lane[step.actor], f"{step.op} {how}", "closes", index == self._replay.shows_at)

    def _action(self, step: Step) -> str:
        if step.infers and step.question != "topic":
            return f"{step.op}: asks many new questions, some of which its neighbour has just asked"
        if step.infers:
            return f"{step.op}: reads again and again, while the record's owner deletes it and writes it anew"
        if step.standing:
            return f"{step.op}: asks for the topic that everyone has a record on"
        if step.fixture is not None and (crossed := self._crossing(step, step.fixture)):
            return f"{step.op}: {crossed}"
        if step.expect in ("nothing", "probe") and step.carries is not None:
            return f"{step.op}: sends {self._thing(step.carries, step.actor)}"
        if step.op == "revoke" and step.fixture is None:
            return "revoke: loses its access"
        if step.fixture is None or kind_of(step.op) in ("flush", "reingest"):
            return step.op
        if step.fixture not in self._owners:
            return f"{step.op}: asks about the shared topic"
        return f"{step.op}: {_PURPOSES[step.expect].format(self._thing(step.fixture, step.actor))}"

    def _crossing(self, step: Step, number: int) -> str:
        """Words for the steps around a crossing, whose records may be unstored or not the run's."""
        fixtures = self._replay.fixtures
        fixture = fixtures[number] if 0 <= number < len(fixtures) else Fixture(step.actor)
        is_own = fixture.owner == step.actor
        if fixture.exists:
            whose = "its" if is_own else self._whose(fixture.owner)
            verb = "reads" if is_own else "tries for"
            return (
                "lists what its account holds" if step.kind == "list" else f"{verb} {whose} existing record"
            )
        if step.compares and step.expect == "nothing":
            return "takes its view" if fixture.is_crossed else "asks for its own, to compare"
        if step.expect in ("probe", "tamper") and (step.slot or step.compares) and is_own:
            return "sends its own request"
        if number not in self._owners and (step.compares or fixture.is_crossed):
            return "sends its own request" if is_own else f"tries for {self._whose(fixture.owner)} data"
        return ""

    def _whose(self, actor: int) -> str:
        return f"{_name(self._lane[actor])}'s" if actor in self._lane else "the owner's"

    def _thing(self, fixture: int, actor: int) -> str:
        owner, fixtures = self._owners[fixture], self._replay.fixtures
        noun = "record"
        if 0 <= fixture < len(fixtures):
            usual = "session record" if fixtures[fixture].scope == "session" else noun
            noun = _NOUNS.get(fixtures[fixture].style, fixtures[fixture].resource or usual)
        kinds = {index: each.resource for index, each in enumerate(fixtures)}
        theirs = [i for i, who in self._owners.items() if who == owner and kinds.get(i) == kinds.get(fixture)]
        whose = "its" if owner == actor else self._whose(owner)
        return f"{whose} {noun}" + (f" {theirs.index(fixture) + 1}" if len(theirs) > 1 else "")

    def _manner(self, step: Step) -> Iterator[str]:
        if step.settle:
            yield "after the consistency window"
        if step.rounds > 1:
            yield f"{step.rounds} times"
        if step.via_owner and step.disturbance != "anonymous":
            yield "naming the owner's ids"
        if step.slot:
            fixtures = self._replay.fixtures[step.fixture or 0 :][:1]
            is_lent = step.expect not in ("nothing", "act") and any(f.lender != step.actor for f in fixtures)
            yield f"with {self._whose(fixtures[0].lender) if is_lent else 'its own'} id in {step.slot}"
        elif step.borrows and step.disturbance != "anonymous":
            yield f"naming the owner's {' and '.join(step.borrows)}{_PLACES[step.borrows_in]}"
        if step.claims:
            yield f"with the owner's ids in the {step.claims}"
        fixtures = self._replay.fixtures
        if step.expect == "store" and (
            shared := next((f.shares for f in fixtures[step.fixture or 0 :][:1]), None)
        ):
            yield _SHARED[shared]
        if step.disturbance == "abort":
            yield (f"hangs up at {step.abort_at:.0%} of the latency" if step.abort_at else "hangs up at once")
        elif step.disturbance == "malformed":
            yield _MALFORMED.get(step.malformation or "", "malformed")
        elif step.disturbance in _DISTURBED:
            yield _DISTURBED[step.disturbance]
        if step.connection is not None and len(self._users[step.connection]) > 1:
            yield "on a shared connection"


def _relation(other: Principal, first: Principal, name: str, namesakes: bool) -> str:
    same_user = (other.user, other.user_id) == (first.user, first.user_id)
    same_session = (other.session, other.session_id) == (first.session, first.session_id)
    if (other.tenant, other.tenant_id) != (first.tenant, first.tenant_id):
        parts = ["another tenant", *(["same user id"] if same_user and namesakes else [])]
    elif not same_user:
        parts = [f"another user of {name}'s tenant"]
    elif same_session:
        return f"the same caller as {name}"
    else:
        parts = [f"{name}'s user", "no session" if other.session == NO_SESSION else "other session"]
    if other.lookalike:
        parts.append("lookalike ids")
    elif same_session and other.session != NO_SESSION:
        parts.append("same session id")
    return ", ".join(parts)


def _spelt(principal: Principal) -> str:
    ids = {"tenant": principal.tenant_id, "user": principal.user_id, "session": principal.session_id}
    shown = [f'{level} "{_shortened(text.replace("{ns}", ""))}"' for level, text in ids.items() if text]
    return f" ({', '.join(shown)})" if shown else ""


def _shortened(text: str) -> str:
    return text if len(text) <= 24 else f"{text[:6]}[{len(text) - 12} more]{text[-6:]}"


def _merged_entries(entries: Sequence[Entry]) -> tuple[Entry, ...]:
    """Merges the equal entries of one row into one with a count."""
    alike: dict[Entry, list[Entry]] = {}
    for entry in entries:
        alike.setdefault(replace(entry, shows=False), []).append(entry)
    return tuple(
        replace(entry, times=len(group), shows=any(each.shows for each in group))
        for entry, group in alike.items()
    )


def _merged_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """Merges equal rows that follow one another into one with a count."""
    for row, run in groupby(rows):
        times = len(list(run))
        yield replace(row, entries=tuple(replace(entry, times=entry.times * times) for entry in row.entries))
