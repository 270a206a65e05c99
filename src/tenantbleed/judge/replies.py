"""What a reply shows: whose markers it holds, and whether an owner's really has its fixture."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tenantbleed.judge.evidence import excerpts
from tenantbleed.judge.parts import Parts
from tenantbleed.judge.readings import Readings
from tenantbleed.judge.scanner import Scanner
from tenantbleed.judge.sightings import Sightings
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Event, StoredRecord
from tenantbleed.model.markers import CANARY, REQUEST, Mark
from tenantbleed.model.reply import Reply
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.outline import Outline, StepOutline
from tenantbleed.schedule.wording import has_made_up_words

# Parsing a plain control's reply tests the plan's `records`, which this many agreements with the scan settle.
_AGREEMENTS_NEEDED = 50


@dataclass
class Learnt:
    """What earlier episodes have shown of each read."""

    agreements: dict[str, int] = field(default_factory=dict)  # controls where extraction bore the scan out
    keep_markers: set[str] = field(default_factory=set)  # reads that have shown a long marker to its owner
    working: set[str] = field(default_factory=set)  # the operations, reads or not, that have succeeded
    # The resources where an id that looks random has named two callers' records.
    repeating_ids: set[str] = field(default_factory=set)


class ReplyJudge:
    """Turns one episode's replies into events."""

    def __init__(
        self,
        abilities: Abilities,
        scanner: Scanner,
        binding: Binding,
        outline: Outline,
        learnt: Learnt,
        id_of: Callable[[int], Any],
    ) -> None:
        self._ops, self._scanner, self._binding = abilities.plan.ops, scanner, binding
        self._agreements, self._keep_markers = learnt.agreements, learnt.keep_markers
        self._working = learnt.working
        self.parts = Parts(binding, id_of, has_update=outline.has_update)
        # The reader's own records that showed by a word and not by their marker: in the reply being read,
        # and for each read, in every reply so far.
        self._by_words: list[Mark] = []
        self._worded = defaultdict[str, set[Mark]](set)
        self._compared, self._id_of, self._learnt = outline.compared, id_of, learnt
        self._sightings = Sightings(self._marks_in, binding, id_of) if outline.is_lifecycle else None

    def read(self, outline: StepOutline, reply: Reply, event: Event, request_slot: int) -> None:
        """Fills the event in."""
        step, event.whole = outline.step, reply.complete
        texts = reply.texts()
        readings = Readings(b"\n".join(texts))
        marks = event.marks = self._scanner.marks_in(readings)
        foreign = [mark for mark in marks if self.parts.is_foreign(step, mark)] if marks else []
        parts = self.parts.foreign(step, readings)
        if foreign or parts or (outline.asks_for_another and reply.outcome == "ok"):
            self._keep_foreign(outline, reply, event, texts, foreign, parts)
        if event.outcome != "ok":
            event.has_worked = step.op in self._working
            return
        self._working.add(step.op)
        if step.unmarked and self._ops[step.op].reply_id:
            event.reply_id = reply.reply_id()
        if outline.is_control:
            self._read_control(step, outline.op, reply, event, readings, request_slot)

    def _read_control(
        self, step: Step, op: Traits, reply: Reply, event: Event, readings: Readings, request_slot: int
    ) -> None:
        mark = self._binding.marks[step.fixture or 0]
        self._find_own_words(step, op, event, readings, mark)
        self._examine(step, op, reply, event, mark, request_slot)
        if step.expect == "keep":
            word = self._binding.topic_of(step.fixture or 0).tamper_word.encode()
            shows_word = (op.by_id or not event.found) and readings.has_word(word)
            event.overwritten = shows_word and Readings(reply.texts()[0]).has_word(word)
        if self._sightings and op.surface not in ("spans", "events"):
            self._note_sightings(self._sightings, step, op, reply, event)
            if (event.found and step.expect == "gone") or any(seen.kind == CANARY for seen in event.marks):
                event.texts = event.texts or excerpts(self._scanner, reply.texts(), mark)
        event.found &= not event.overwritten

    def _keep_foreign(
        self,
        outline: StepOutline,
        reply: Reply,
        event: Event,
        texts: list[bytes],
        foreign: list[Mark],
        parts: dict[Mark, str],
    ) -> None:
        """Keeps the evidence of those other callers' marks and parts that nothing harmless explains."""
        step = outline.step
        if foreign and (echoes := [mark for mark in foreign if self._is_echo(step, mark)]):
            event.marks = [mark for mark in event.marks if mark not in echoes]
            foreign = [mark for mark in foreign if mark not in echoes]
        if parts and "id" in parts.values():
            # The owner's words are not there, so a record with that id and the run's words is another one.
            others = {str(r.id) for r in reply.records() or () if has_made_up_words(r.content or "")}
            parts = {m: part for m, part in parts.items() if part != "id" or self._is_named_by_id(m, others)}
        if outline.asks_for_another and reply.outcome == "ok":
            # Where a record's name is its id the probe has sent it, but an echo would not come as a record.
            named = "\n".join(record.content or "" for record in reply.records() or ())
            shown = self.parts.by_words(_readings_of(named), partial(self.parts.is_foreign, step))
            parts |= dict.fromkeys(shown, "title")
        if parts and (parts := {mark: part for mark, part in parts.items() if mark not in foreign}):
            event.parts, event.marks = parts, [*event.marks, *parts]
        if foreign or parts:
            event.texts = excerpts(self._scanner, texts, [*foreign, *parts][0])

    def _is_echo(self, step: Step, mark: Mark) -> bool:
        marks = self._binding.marks
        return mark in marks and self.parts.was_sent(
            step.actor, self._binding.token(marks.index(mark)).encode()
        )

    def _is_named_by_id(self, mark: Mark, others: set[str]) -> bool:
        is_reused = self._binding.episode.fixtures[mark.fixture].resource in self._learnt.repeating_ids
        return not is_reused and str(self._id_of(mark.fixture)) not in others

    def _find_own_words(self, step: Step, op: Traits, event: Event, readings: Readings, mark: Mark) -> None:
        """Words stand in for a marker that was dropped, which a model may do to one record and not the next.

        A record that has shown its marker is judged by that alone: a title made from old text may linger.
        """
        worded, self._by_words = self._worded[op.name], []
        if mark in event.marks:
            self._keep_markers.add(op.name)
            worded.discard(mark)
        has_marker = not self._binding.is_shared(step.fixture or 0, "text")
        keeps_markers, is_control = has_marker and op.name in self._keep_markers, step.expect == "find"
        if keeps_markers and not worded and (mark in event.marks or not is_control):
            return
        among = (worded | {mark} if is_control else worded) if keeps_markers else None
        is_wanted = partial(self._stands_in, step, event, among)
        self._by_words = self.parts.by_words(readings, is_wanted, op.name)
        worded.update(self._by_words)
        event.marks = [*event.marks, *self._by_words]

    def _stands_in(self, step: Step, event: Event, among: set[Mark] | None, mark: Mark) -> bool:
        """Whether a word may stand in for this mark. If `among` is None, any of the reader's own may."""
        is_missing = mark not in event.marks and not self.parts.is_foreign(step, mark)
        return is_missing and (among is None or mark in among)

    def _examine(self, step: Step, op: Traits, reply: Reply, event: Event, mark: Mark, slot: int) -> None:
        scanned = mark in event.marks
        if op.kind == "ask":
            text = reply.text() if self._ops[op.name].text or op.extracts else None
            event.answer = event.marks if text is None else self._marks_in(text)
            event.found = mark in event.answer
        elif op.surface in ("spans", "events"):
            # Telemetry may rightly leave content out; an earlier request's id shows as well that it is live.
            event.found = scanned or any(_is_earlier_request(m, mark, slot) for m in event.marks)
        elif self._scan_is_enough(step, op):
            event.found = scanned
        else:
            self._extract(step, op, reply, event, mark)

    def _note_sightings(
        self, sightings: Sightings, step: Step, op: Traits, reply: Reply, event: Event
    ) -> None:
        if op.kind == "ask":
            event.sightings = sightings.in_answer(reply.text() or "", event)
            return
        if (records := reply.records()) is not None:
            event.sightings = sightings.in_records(records, event)
        elif self._ops[op.name].records is None:
            event.sightings = sightings.in_text(event)
        sightings.heed_flags(step, op, reply, event)
        event.found = any(seen.fixture == step.fixture and seen.live for seen in event.sightings or ())

    def _scan_is_enough(self, step: Step, op: Traits) -> bool:
        if self._sightings or self._by_words:
            return False
        if step.expect in ("keep", "gone", "inspect") or (op.name in self._compared and not op.by_id):
            return False
        return self._agreements.get(op.name, 0) >= _AGREEMENTS_NEEDED

    def _extract(self, step: Step, op: Traits, reply: Reply, event: Event, mark: Mark) -> None:
        scanned, records = mark in event.marks, reply.records()
        if records is None:
            described = self._ops[op.name].records is not None
            event.found, event.size = scanned and not described, len(set(event.marks))
            # A body that cannot be read as the plan says does not show that the record is absent.
            event.whole = event.whole and not (described and step.expect != "find")
            return
        event.size = len(records)
        if step.expect == "inspect":
            event.records = records
        live = [record for record in records if record.active is not False]
        if scanned and live:
            with_text = [record for record in live if record.content is not None]
            event.found = not with_text or self._holds(with_text, mark)
        if event.found:
            self._agreements[op.name] = self._agreements.get(op.name, 0) + 1
        elif not scanned and op.name not in self._keep_markers:
            topic = self._binding.topic_for(step).words[0]
            event.reworded = any(topic in (record.content or "").lower() for record in live)

    def _holds(self, records: list[StoredRecord], mark: Mark) -> bool:
        return mark in self._marks_in("\n".join([f"{r.content} {r.metadata or ''}" for r in records]))

    def _marks_in(self, text: str) -> list[Mark]:
        readings = _readings_of(text)
        by_words = self.parts.by_words(readings, self._by_words.__contains__) if self._by_words else []
        return self._scanner.marks_in(readings) + by_words


def _readings_of(text: str) -> Readings:
    return Readings(text.encode(errors="replace"))


def _is_earlier_request(seen: Mark, own: Mark, request_slot: int) -> bool:
    return seen.kind == REQUEST and seen[2:7] == own[2:7] and seen.slot != request_slot
