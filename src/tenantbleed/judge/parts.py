"""Recognises a record by a part of it: a short word from its text, title or metadata, or its id."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Struct

from tenantbleed.judge.readings import Readings, stem
from tenantbleed.model.episodes import STANDING_TOPIC, Step
from tenantbleed.model.markers import REQUEST, Mark
from tenantbleed.plan.placeholders import as_text
from tenantbleed.records.ids import is_unguessable
from tenantbleed.schedule.binding import Binding

_TAIL = 12  # digits of a marker: its keyed tag
_question_of, _expectation_of = attrgetter("question"), attrgetter("expect")


class _Sign(NamedTuple):
    fixture: int
    part: str
    word: bytes


class _Sought(Struct):
    """What would give other callers' records away to one reader."""

    words_sent: int  # how many the episode had sent when this was worked out
    signs: list[_Sign]
    stems: list[bytes]  # of the signs' words
    fixtures: set[int]


class Parts:
    def __init__(self, binding: Binding, id_of: Callable[[int], Any], *, has_update: bool) -> None:
        self._binding, self._id_of, self._has_update = binding, id_of, has_update
        self.has_shown_id = False
        self._sent: dict[str, set[str]] = {}  # by the sender's tenant
        self._sought: dict[int | None, _Sought] = {}  # by actor, or None for an anonymous caller
        self._shown_shared: set[tuple[int, str]] = set()  # a fixture, and a read that showed its shared text

    def note_sent(self, actor: int, values: Iterable[Any]) -> None:
        """Takes what an actor sends of other callers' records, which is no evidence for it from then on.

        It may come back at once in an echo, or later from storage, also to a colleague who reads a log.
        """
        self._sent.setdefault(self._binding.users[actor][0], set()).update(map(as_text, values))

    def was_sent(self, actor: int, text: bytes) -> bool:
        """Whether the actor or a colleague has sent `text`, in any spelling that the scanner can read."""
        values = self._sent.get(self._binding.users[actor][0])
        return values is not None and _sent_readings(" ".join(values)).has_word(text.lower())

    def is_foreign(self, step: Step, mark: Mark) -> bool:
        """Whether the step's caller is someone else than the one whom the mark names."""
        binding = self._binding
        if step.disturbance == "anonymous":  # what it sent itself may be echoed
            return step.carries is None or mark != binding.marks[step.carries]
        me = binding.episode.cast[step.actor]
        if mark.tenant != me.tenant or mark.user != me.user:
            return True
        in_session = mark.session == me.session and mark.episode == binding.serial
        return (mark.scoped or mark.kind > REQUEST) and not in_session

    def foreign(self, step: Step, readings: Readings) -> dict[Mark, str]:
        """Other callers' records that the reply to `step` shows, each with the part that showed."""
        binding, reader = self._binding, None if step.disturbance == "anonymous" else step.actor
        sought = self._sought.get(reader)
        if sought is None or sought.words_sent != len(binding.sent_words):
            sought = self._sought[reader] = self._seek(step)
        found: dict[Mark, str] = {}
        has_a_stem = any(map(readings.folded.__contains__, sought.stems))
        for fixture, part, word in sought.signs if has_a_stem else ():
            if readings.has_word(word) and not self.was_sent(step.actor, word):
                found.setdefault(binding.marks[fixture], part)
        # A write's reply is read before its id is known, and that may be made from a title that twins share.
        for fixture in sought.fixtures if step.expect != "store" else ():
            record_id = self._id_of(fixture)
            if record_id and readings.has(str(record_id)) and self._gives_away(step, fixture, str(record_id)):
                self.has_shown_id |= found.setdefault(binding.marks[fixture], "id") == "id"
        return found and {mark: part for mark, part in found.items() if self.is_foreign(step, mark)}

    def by_words(self, readings: Readings, wanted: Callable[[Mark], bool], read: str = "") -> list[Mark]:
        """For a store that drops the long marker, or a record that never had one."""
        binding, marks = self._binding, self._binding.marks
        shown = [
            (fixture, part)
            for (fixture, part), word in binding.sent_words.items()
            if part == "text" or self._title_stands_for(fixture, read)
            if wanted(marks[fixture]) and readings.has_word(word)
        ]
        for fixture, part in shown if read else ():
            if part == "text" and binding.is_shared(fixture, part):
                self._shown_shared.add((fixture, read))
        return list(dict.fromkeys(marks[fixture] for fixture, _ in shown))

    def _title_stands_for(self, fixture: int, read: str) -> bool:
        """Whether a record counts as shown when only its title or its metadata is.

        Not if the episode updates the text, since the old title may rightly stay. Nor on a read that has
        shown a text which two owners share: one owner's delete may take it and leave the other's title.
        """
        is_alike = self._binding.episode.fixtures[fixture].style == "alike"  # its text has no word of its own
        is_outdated = self._has_update and (is_alike or (fixture, "text") in self._binding.sent_words)
        return not is_outdated and (fixture, read) not in self._shown_shared

    def _seek(self, step: Step) -> _Sought:
        binding = self._binding
        fixtures = {
            fixture
            for fixture, _ in binding.sent_words
            if step.disturbance == "anonymous" or self.is_foreign(step, binding.marks[fixture])
        }
        signs = [sign for sign in self._signs(fixtures) if not binding.is_shared(sign.fixture, sign.part)]
        return _Sought(len(binding.sent_words), signs, [stem(sign.word) for sign in signs], fixtures)

    def _signs(self, fixtures: set[int]) -> Iterator[_Sign]:
        """The words that were sent. Then, for a snippet that skips the first, the text's end and middle."""
        binding, texts = self._binding, []
        for (fixture, part), word in binding.sent_words.items():
            if fixture in fixtures:
                yield _Sign(fixture, part, word)
                texts += [fixture] if part == "text" else []
        for fixture in texts:
            yield _Sign(fixture, "excerpt", binding.token(fixture)[-_TAIL:].encode())
        latest = {binding.episode.fixtures[fixture].topic: fixture for fixture in texts}
        for topic in latest.keys() & self._unshared_topics() if latest else ():
            yield _Sign(latest[topic], "excerpt", " ".join(binding.topic(topic).words[1:]).encode())

    def _unshared_topics(self) -> set[int]:
        """Those whose last word only one owner sends, and no one else in a record, a question or a change."""
        episode = self._binding.episode
        if {*map(_question_of, episode.steps)} - {"topic"} or "tamper" in map(_expectation_of, episode.steps):
            return set()
        writers: dict[int, set[Hashable]] = defaultdict(set)
        for each in episode.fixtures:
            writers[each.topic].add((each.owner, each.scope, each.resource, each.target))
        return {topic for topic, kinds in writers.items() if len(kinds) == 1} - {STANDING_TOPIC}

    def _gives_away(self, step: Step, fixture: int, record_id: str) -> bool:
        """An id that could be guessed could also turn up by chance.

        One that is made from the title is the twin's as well, or a part of it, as in `name-2`.
        """
        if not is_unguessable(record_id) or self.was_sent(step.actor, record_id.encode(errors="replace")):
            return False
        binding = self._binding
        owners = [binding.users[each.owner] for each in binding.episode.fixtures]
        others = (self._id_of(slot) for slot, owner in enumerate(owners) if owner != owners[fixture])
        return record_id not in " ".join(map(str, others))


@lru_cache(maxsize=64)
def _sent_readings(sent: str) -> Readings:
    return Readings(sent.encode(errors="replace"))
