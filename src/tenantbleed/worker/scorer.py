"""Judges finished episodes into the worker's tally, and remembers recent timings for replay files."""

from collections import OrderedDict
from hashlib import blake2s
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from tenantbleed.engine.episode import EpisodeRun
from tenantbleed.engine.session import Session
from tenantbleed.judge.advice import advice_on
from tenantbleed.judge.evidence import count_of
from tenantbleed.judge.judgement import Judgement
from tenantbleed.judge.leaks import leaks_in_extra
from tenantbleed.model.episodes import FIRST_STANDING, FIRST_WATCHED, Episode, Principal, number_of
from tenantbleed.model.findings import Example, StepTiming, Violation
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.history import Event, History
from tenantbleed.model.obligations import furthest
from tenantbleed.model.problems import UNREAD
from tenantbleed.model.tally import DIGEST_MODULUS, MOST_EXAMPLES, ScenarioTally, Tally, count
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge

_RING = 1024  # episodes
_MOST_OFFERED = 3 * MOST_EXAMPLES  # of each fingerprint, within one episode and across two

_timing_of, _problem_of = attrgetter("step", "started", "ended"), attrgetter("problem")
_encode = msgspec.json.Encoder().encode
# Timings wait in the ring as bytes: as thousands of small objects they would scatter the heap.
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[StepTiming]).decode


class Scorer:
    def __init__(self, session: Session, schedule: Schedule) -> None:
        self._session, self._schedule = session, schedule
        self.origin = 0.0  # when the run began, on this worker's clock
        self.running: dict[int, EpisodeRun] = {}
        self._ring: OrderedDict[int, tuple[tuple[Principal, ...], bytes]] = OrderedDict()
        self._offered: dict[tuple[str, bool], set[tuple[object, ...]]] = {}
        self._digest = 0
        session.on_extra_reply = self.score_extra

    def drain(self) -> Tally:
        self._session.count_access()
        tally = self._session.meter.drain()
        tally.digest, self._digest = f"{self._digest % DIGEST_MODULUS:x}", 0
        return tally

    def timings(self, serial: int) -> list[StepTiming]:
        if run := self.running.get(serial):
            tries = list(map(_timing_of, run.exchange.events))
        else:
            tries = _unpack(self._ring[serial][1]) if serial in self._ring else []
        origin = self.origin
        return list({step: (step, began - origin, ended - origin) for step, began, ended in tries}.values())

    def score(self, run: EpisodeRun, history: History) -> Judgement:
        episode, tally = history.episode, self._session.meter.tally
        judgement = judge(self._session.abilities, history)
        self._ring[history.serial] = (episode.cast, _pack(list(map(_timing_of, history.events))))
        if len(self._ring) > _RING:
            self._ring.popitem(last=False)
        for violation in judgement.violations:
            self._record(violation, history, self._session.meter.sent - run.exchange.sent)
        for crossing in judgement.unscoped:
            count(tally.unscoped, crossing)
        if not (judgement.violations or UNREAD.isdisjoint(map(_problem_of, history.events))):
            self._count_unread(history)
        if episode.phase == "standing" or history.cut:
            return judgement
        tally.episodes += 1
        drawn = _encode((episode.number, episode.cast))
        self._digest += int.from_bytes(blake2s(run.outline.digest + drawn).digest())
        self._count_scenario(history, judgement)
        for overlap in history.overlaps:
            count(tally.overlaps_tried, overlap.interleaving)
            if overlap.miss:
                count(tally.overlap_misses, f"{overlap.interleaving}: {overlap.miss}")
            else:
                count(tally.overlaps_achieved, overlap.interleaving)
        if episode.disturbance:
            for event in history.events:
                if disturbance := episode.steps[event.step].disturbance:
                    count(tally.disturbances, disturbance)
        return judgement

    def _tally_of(self, history: History) -> ScenarioTally:
        scenarios, name = self._session.meter.tally.scenarios, history.episode.scenario
        return scenarios.get(name) or scenarios.setdefault(name, ScenarioTally())

    def _count_unread(self, history: History) -> None:
        for event in history.events:
            if event.problem in UNREAD:
                op = history.episode.steps[event.step].op
                count(self._tally_of(history).unread, advice_on(event, op, self._session.plan))

    def _count_scenario(self, history: History, judgement: Judgement) -> None:
        episode, scenario, held = history.episode, self._tally_of(history), 0
        count(scenario.verdicts, judgement.verdict)
        scenario.probes += judgement.probes
        for (obligation, entry), times in judgement.attempts.items():
            if entry.state == "held":
                held += times
                count(scenario.controlled, obligation.key, times)
            else:
                scenario.gaps[obligation.key] = furthest(scenario.gaps.get(obligation.key), entry)
                if entry.is_suspect:
                    count(scenario.advice, entry.reason)
        for obligation in judgement.writes:
            count(scenario.writes, obligation.key)
        if held:
            count(scenario.interleavings, episode.interleaving, held)
        for op in judgement.failed_controls:
            count(scenario.failed_controls, op)
        for name, value in judgement.measures:
            scenario.measures.setdefault(name, Histogram()).add(Histogram.of([value]))
        if judgement.verdict in ("INCONCLUSIVE", "ERROR"):
            count(scenario.reasons, judgement.reason)
            if judgement.advice:
                count(scenario.advice, judgement.advice)
        if episode.phase == "sweep":
            _list_untested(history, judgement, scenario)

    def score_extra(self, history: History) -> None:
        for violation in leaks_in_extra(self._session.abilities, history):
            self._record(violation, history, self._session.meter.sent)

    def _record(self, violation: Violation, history: History, sent_before: int) -> None:
        episode, event = history.episode, violation.event
        at = event.ended - self.origin
        sent = sent_before + sum(other.ended <= event.ended for other in history.events)
        finding = count_of(violation, at, sent)
        foreign = violation.mark is not None and violation.mark.episode != history.serial
        offered = self._offered.setdefault((violation.fingerprint, foreign), set())
        kind = ((violation.op, violation.slot), episode.interleaving, episode.disturbance, episode.variant)
        # The plan may accept some operations and not others, so each has an example.
        if kind not in offered and (len(offered) < _MOST_OFFERED or all(kind[0] != k[0] for k in offered)):
            offered.add(kind)
            finding.examples.append(self._example(violation, history, at))
        findings = self._session.meter.tally.findings
        if (earlier := findings.setdefault(violation.fingerprint, finding)) is not finding:
            earlier.add(finding)

    def _example(self, violation: Violation, history: History, at: float) -> Example:
        mark, owner = violation.mark, violation.owner
        if mark is not None:
            is_own = mark.episode == history.serial and history.episode.phase != "cleanup"
            cast = (history.episode if is_own else self._schedule.episode(number_of(mark.episode))).cast
            owner = next((p for p in cast if (p.tenant, p.user, p.session) == mark[2:5]), owner)
        example = self._session.examples.example(violation, history, at, owner)
        example.timings = [t for t in self.timings(history.serial) if t[0] < len(history.episode.steps)]
        _cut_rounds(example, history, violation.event, self.origin)
        if example.source is not None:
            example.source_timings = self.timings(example.source)
            if (
                FIRST_STANDING <= number_of(example.source) < FIRST_WATCHED
                and history.episode.phase != "cleanup"
            ):
                example.bystander = self._bystander(owner, history.serial, at)
                example.bystander_timings = (
                    [] if example.bystander is None else self.timings(example.bystander)
                )
        return example

    def _bystander(self, owner: Principal, reader: int, at: float) -> int | None:
        """The episode of this user's that had a request nearest to the moment."""
        casts = {serial: cast for serial, (cast, _) in self._ring.items()}
        casts |= {serial: run.episode.cast for serial, run in self.running.items()}
        distances = [
            (min((abs(ended - at) for _, _, ended in self.timings(serial)), default=float("inf")), serial)
            for serial, cast in casts.items()
            if serial != reader and number_of(serial) < FIRST_STANDING
            if any((p.tenant, p.user) == (owner.tenant, owner.user) for p in cast)
        ]
        return min(distances)[1] if distances else None


def _cut_rounds(example: Example, history: History, shown: Event, origin: float) -> None:
    """A replay needs no round after the one that showed the finding, and is timed as that one was."""
    steps = history.episode.steps
    if shown.step >= len(steps) or steps[shown.step].rounds == 1:
        return
    earlier = [event for event in history.events if event.started <= shown.started]
    rounds = sum(event.step == shown.step for event in earlier)
    cut = tuple(replace(step, rounds=min(step.rounds, rounds)) for step in steps)
    example.episode = replace(example.episode, steps=cut)
    times = {e.step: (e.step, e.started - origin, e.ended - origin) for e in earlier}
    example.timings = [times.get(timing[0], timing) for timing in example.timings]


def _is_removal(episode: Episode, at: int) -> bool:
    return all(step.expect == "remove" for step in episode.steps[at:])


def _list_untested(history: History, judgement: Judgement, scenario: ScenarioTally) -> None:
    """Later episodes may make up the scenario's numbers without ever trying this variant again."""
    episode = history.episode
    if judgement.verdict == "SKIPPED":
        count(scenario.excused, episode.interleaving)
    else:
        # The owner's last delete tests nothing, and a record that it leaves is reported as that.
        unsent = {at: why for at, why in history.left_out.items() if not _is_removal(episode, at)}
        for why in (unsent | history.explained).values():
            count(scenario.untested, why)
    if judgement.reason:
        tried = ", ".join(filter(None, [episode.variant, episode.disturbance])) or episode.interleaving
        count(scenario.untested, f"{tried}: {judgement.reason}")
