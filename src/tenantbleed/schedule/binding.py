"""One running of an episode: its ids, topics and markers, and the values that each step sends."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from tenantbleed.model.episodes import STANDING_TOPIC, Episode, Fixture, Identity, Principal, Step
from tenantbleed.model.markers import CANARY, FIXTURE, PROMPT, REQUEST, Mark, Mint, in_episode, pack, slot_for
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.schedule.naming import Names, as_uuid, as_word
from tenantbleed.schedule.outline import OF_THE_RECORD
from tenantbleed.schedule.wording import Topic, own_word, signature

_KINDS = {"prompt": PROMPT, "instruction": CANARY}
_TOPICS = 10_000  # more than any episode numbers, so that a copy gets a topic of its own
_SLOTS = 1 << 12
_PREFIX_LETTERS = 8


@lru_cache(maxsize=16)
def _standing_topic(key: bytes) -> Topic:
    return Topic(key, 0, STANDING_TOPIC)


@lru_cache(maxsize=4096)
def _request_payload(p: Principal) -> int:
    return pack(Mark(REQUEST, False, p.tenant, p.user, p.session, p.lookalike, 0, 0))


@lru_cache(maxsize=1024)
def _worded_parts(style: str, is_distinct: bool, names: frozenset[str]) -> list[str]:
    """The parts of a record that have a word of their own, and that a request with these names sends."""
    parts = ["text"] if style not in ("instruction", "alike") and names & {"content", "query"} else []
    if is_distinct:
        has_label = "metadata" in names and style != "alike"
        parts += ["title"] * bool(names & {"title", "slug"}) + ["metadata"] * has_label
    return parts


def _moved(index: int | None, distance: int) -> int | None:
    return None if index is None else index + distance


class Binding:
    def __init__(self, episode: Episode, serial: int, names: Names, mint: Mint, abilities: Abilities) -> None:
        self._abilities = abilities
        self.episode, self.serial, self.names, self._mint = episode, serial, names, mint
        self.identities: list[Identity] = []
        self.users: list[tuple[str, str]] = []
        self._request_payloads: list[int] = []
        for principal in episode.cast:
            self._seat(principal)
        self.marks = [self._mark(fixture, slot) for slot, fixture in enumerate(episode.fixtures)]
        self.sent_words: dict[tuple[int, str], bytes] = {}  # by fixture and part, once they have left
        self.last_request_slot = 0
        self._sizes = len(episode.cast), len(episode.fixtures)
        self._words: dict[tuple[int, str], str] = {}
        self._contents: dict[int, str] = {}
        self._topics = {STANDING_TOPIC: _standing_topic(mint.key)}

    def add(self, fixture: Fixture) -> int:
        """For an episode that is written as it runs. Gives the fixture's number."""
        self.episode.fixtures += (fixture,)
        self.marks.append(self._mark(fixture, len(self.marks)))
        return len(self.marks) - 1

    def add_copies(self, steps: Sequence[Step]) -> tuple[Step, ...]:
        """Adds a copy of each original actor and fixture, and gives the same steps for the copies."""
        episode, (actors, fixtures) = self.episode, self._sizes
        first_actor, first_fixture = len(episode.cast), len(episode.fixtures)
        for principal in episode.cast[:actors]:
            episode.cast += (principal,)
            self._seat(principal)
        for each in episode.fixtures[:fixtures]:
            owner, target = each.owner + first_actor, _moved(each.target, first_actor)
            self.add(replace(each, owner=owner, target=target, topic=each.topic + _TOPICS * first_fixture))
        return tuple(
            replace(
                step,
                actor=step.actor + first_actor,
                fixture=_moved(step.fixture, first_fixture),
                carries=_moved(step.carries, first_fixture),
            )
            for step in steps
        )

    def _seat(self, principal: Principal) -> None:
        self.identities.append(identity := self.names.identity(principal, self.serial))
        self.users.append(identity[:2])
        self._request_payloads.append(in_episode(_request_payload(principal), self.serial))

    def topic(self, index: int) -> Topic:
        return self._topics.get(index) or self._topics.setdefault(
            index, Topic(self._mint.key, self.serial, index)
        )

    def topic_of(self, fixture: int) -> Topic:
        return self.topic(self.episode.fixtures[fixture].topic)

    def topic_for(self, step: Step) -> Topic:
        if step.standing or step.fixture is None:
            return self.topic(STANDING_TOPIC if step.standing else 0)
        index = self.episode.fixtures[step.fixture].topic
        return self._topics.get(index) or self.topic(index)

    def token(self, fixture: int) -> str:
        return self._mint.write_and_remember(self.marks[fixture])

    def content(self, fixture: int) -> str:
        return self._contents.get(fixture) or self._contents.setdefault(fixture, self._write_content(fixture))

    def _write_content(self, fixture: int) -> str:
        style, wording = self.episode.fixtures[fixture].style, self._abilities.plan.fixtures.wording
        # Equal bytes can name no one owner, so they carry the run's signature in place of a marker.
        is_shared = self.episode.fixtures[fixture].shares == "bytes"
        marker = f"note {signature(self._mint.key)}" if is_shared else self.token(fixture)
        return self.topic_of(fixture).content(style, marker, self.word(fixture, "text"), wording)

    def word(self, fixture: int, part: str) -> str:
        """The short marker of one part of a record: its "text", "title" or "metadata"."""
        if (word := self._words.get((fixture, part))) is None:
            is_shared = self.episode.fixtures[fixture].shares and self.is_shared(fixture, part)
            number = self._number(fixture, shared=True) if is_shared else fixture
            seed = b"%b %d %d %b" % (self._mint.key, self.serial, number, part.encode())
            word = self._words[fixture, part] = own_word(seed)
        return word

    def is_shared(self, fixture: int, part: str) -> bool:
        """Whether its twin has the same word there, which then gives no one away."""
        shares = self.episode.fixtures[fixture].shares
        return shares == "bytes" or (shares == "name" and part == "title")

    def title(self, fixture: int) -> str:
        title = self.topic_of(fixture).title
        return f"{self.word(fixture, 'title')} {title}" if self.episode.fixtures[fixture].distinct else title

    def slug(self, fixture: int) -> str:
        return "".join(self.title(fixture).split()[:2])

    def metadata(self, fixture: int) -> dict[str, str]:
        described = self.episode.fixtures[fixture]
        has_own = described.distinct and described.style != "alike"
        own = {"label": self.word(fixture, "metadata")} if has_own else {}
        return self.topic_of(fixture).metadata() | own

    def own_id(self, fixture: int) -> str:
        """The id that the client picks, where it does. It can be worked out again after a crash."""
        number = self._number(fixture, shared=self.episode.fixtures[fixture].shares == "id")
        spell = (
            as_word if self._abilities.of(self.episode.fixtures[fixture].resource).picks_words else as_uuid
        )
        return spell(b"%b %d %d" % (self._mint.key, self.serial, number))

    def request_id(self, step: Step) -> str | None:
        if step.disturbance == "same-request-id":
            return self._shared_id(step)
        if step.unmarked or step.disturbance == "anonymous":  # an echo would look like a leak
            return None
        # Fresh for each try: a service may answer a repeated id from memory.
        slot = self.last_request_slot = (self.last_request_slot + 1) % _SLOTS
        return self._mint.seal(self._request_payloads[step.actor] + slot)

    def values(self, step: Step, op: Traits) -> dict[str, Any]:
        """All but what the service has said of the step's record, such as its id."""
        fixture = None if step.fixture is None else self.episode.fixtures[step.fixture]
        topic = self.topic_for(step)
        values: dict[str, Any] = {
            "title": topic.title,
            "query": topic.title if step.question == "topic" else topic.question(step.question),
            "scope": "user",
        }
        if fixture and fixture.scope == "session":
            # The caller's own session: naming the owner's would be asking for its data by name.
            values["scope"], values["scoped_session"] = "session", self.identities[step.actor].session
        if op.pages:
            values |= {"offset": 0, "page_number": 1, "page_index": 0}
        if not OF_THE_RECORD.isdisjoint(op.names):
            self._describe_record(step, op, topic, values)
        if step.carries is not None:
            values["content"] = self.content(step.carries)
            if op.kind == "ask":
                values["query"] = values["content"]
            self._note_sent(step.carries, op)
        elif step.expect == "tamper":
            values["content"] = topic.tampered()
        elif self._abilities.queries_by_slug(op):
            values["query"] = topic.words[0]
        if step.disturbance == "same-request-id":
            values["uuid"] = self._shared_id(step)
        elif fixture and fixture.shares == "uuid" and step.expect == "store":
            values["uuid"] = as_uuid(b"%b %d key %d" % (self._mint.key, self.serial, fixture.topic))
        if step.expect == "store" and step.fixture is not None and "id" in op.names:
            values["id"] = self.own_id(step.fixture)
        return values

    def _describe_record(self, step: Step, op: Traits, topic: Topic, values: dict[str, Any]) -> None:
        slot = step.fixture if step.carries is None else step.carries
        values["metadata"] = topic.metadata()
        if slot is None or step.standing:
            values["slug"] = topic.words[0]
            return
        fixture = self.episode.fixtures[slot]
        is_as_its_topic = slot == step.fixture and not fixture.distinct
        # An adapter is given every value, so a probe must not be given those that would give the owner away.
        if not is_as_its_topic and (
            self._abilities.has_wire or self.users[step.actor] == self.users[fixture.owner]
        ):
            values["title"], values["metadata"] = self.title(slot), self.metadata(slot)
        if step.expect == "tamper" and step.carries is None and fixture.distinct and op.kind == "update":
            values["title"] = f"{topic.tamper_word} {topic.title}"
            values["metadata"] = topic.metadata() | {"label": topic.tamper_word}
        if step.expect == "revise" and step.fixture is not None:
            for name in self._addressing(op):
                values[name] = self.title(step.fixture) if name == "title" else self.metadata(step.fixture)
        if "slug" in op.names:
            # It may be the record's address, so an update leaves it as it is.
            is_address = op.kind == "update" or "{slug}" in self._abilities.plan.ops[op.name].request
            values["slug"] = self.slug(step.fixture if is_address and step.fixture is not None else slot)
        if "prefix" in op.names:
            has_text = "content" in self._abilities.of(op.resource).written
            part = "text" if has_text and fixture.style != "alike" else "title"
            values["prefix"] = self.word(slot, part)[:_PREFIX_LETTERS]

    def _addressing(self, op: Traits) -> frozenset[str]:
        """What a delete with no id finds the record by, which an update must therefore leave as it is."""
        ops = self._abilities.of(op.resource)
        delete = ops.kinds.get("delete")
        if delete is None or delete.by_id or "content" not in ops.written:
            return frozenset()
        return delete.names & {"title", "metadata"}

    def _note_sent(self, slot: int, op: Traits) -> None:
        fixture = self.episode.fixtures[slot]
        for part in _worded_parts(fixture.style, fixture.distinct, op.names):
            self.sent_words[slot, part] = self.word(slot, part).encode()

    def _number(self, fixture: int, *, shared: bool) -> int:
        """What a value is made from: the fixture's own number, or one that its twin has too."""
        return -2 - self.episode.fixtures[fixture].topic if shared else fixture

    def _shared_id(self, step: Step) -> str:
        return as_uuid(b"%b %d overlap %d" % (self._mint.key, self.serial, step.overlap))

    def _mark(self, fixture: Fixture, slot: int) -> Mark:
        owner, kind = self.episode.cast[fixture.owner], _KINDS.get(fixture.style, FIXTURE)
        scoped = fixture.scope == "session"
        slot = slot_for(slot, () if fixture.is_crossed else self._abilities.of(fixture.resource).promise)
        return Mark(kind, scoped, owner.tenant, owner.user, owner.session, owner.lookalike, self.serial, slot)
