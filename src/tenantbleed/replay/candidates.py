"""What "simpler" means, and the files worth trying in place of a given one."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from tenantbleed.judge.changes import race_over
from tenantbleed.model.episodes import HOOKS, Step, Timing, beats
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.replay.crossings import comparisons, crossing_in
from tenantbleed.replay.editing import READS, Candidate, alone, beat_of, changed, inserted, is_leak, reordered
from tenantbleed.scenarios.catalogue import KINDS

_ABORT_POINTS = (0.0, 0.3, 0.15, 0.5, 0.7, 0.9)  # early ones first: a timer that overshoots spoils late ones
_LEAST_ABORT_GAP = 1.0  # so that the service has noticed the hang-up before the next caller comes
_PLAINER: tuple[Callable[[Step], Step], ...] = (
    lambda step: replace(step, settle=False) if step.expect in ("keep", "nothing") else step,
    lambda step: replace(step, disturbance=None, abort_at=0.0, abort_gap=0.0, malformation=None),
    lambda step: replace(step, offset=0.0, offset_ms=0.0),
    lambda step: replace(step, connection=None),
    lambda step: replace(step, via_owner=False),
    lambda step: step if step.slot else replace(step, borrows=(), borrows_in="both"),
    lambda step: replace(step, borrows_in="both"),
    lambda step: replace(step, borrows=step.borrows[1:] or step.borrows),
    lambda step: replace(step, borrows=step.borrows[:-1] or step.borrows),
    lambda step: replace(step, age=0.0),
    lambda step: replace(step, rounds=1),
    lambda step: replace(step, infers=False),
    lambda step: replace(step, question="topic"),
)


def complexity(file: ReplayFile) -> tuple[int, ...]:
    """One file is simpler than another if this is less."""
    steps, background = file.steps, file.background
    return (
        background.concurrency + len(background.episodes) if background else 0,
        len(steps),
        sum(step.disturbance is not None for step in steps),
        sum(step.overlap > 0 for step in steps),
        len(file.cast),
        len(file.fixtures),
        sum(plainer(step) != step for step in steps for plainer in _PLAINER)
        + sum(len(s.borrows) for s in steps),
    )


def is_racy(file: ReplayFile) -> bool:
    return file.background is not None or any(s.overlap or s.disturbance == "abort" for s in file.steps)


def is_sequential(file: ReplayFile) -> bool:
    """Taking turns was enough, with nothing else going on, so the file holds no cause of lasting damage."""
    return not (file.amid_load or is_racy(file) or any(step.disturbance for step in file.steps))


def shortcuts(case: Candidate) -> Iterator[Candidate]:
    """The usual ends of a shrink: the step that showed it, alone or with what came just before."""
    file, at = case.file, case.file.shows_at
    if at is None or file.background:
        return
    if (crossing := crossing_in(file)) is not None:
        yield from _bare_crossings(case, crossing, at)
        return
    if race_over(file.steps, case.subject):
        own = [index for index, step in enumerate(file.steps) if step.fixture == case.subject]
        yield case.only(index for index in own if file.steps[index].kind != "list")
        yield case.only(own)
        return
    in_turn = case.having(changed(file, range(len(file.steps)), alone))
    if not is_leak(file.code) and file.steps[at].expect in ("find", "gone", "inspect"):
        yield from _one_record(in_turn, at)
        yield from _one_record(case, at)
        return
    if inherited := _inherited(case, at):
        yield inherited
    if file.steps[at].expect != "keep":
        yield _bare(in_turn.only(()))
    # Damage may come to light well after the request that did it.
    for index in [i for i in range(at) if file.steps[i].disturbance == "abort"][-1:]:
        for point in _ABORT_POINTS[:2]:
            yield _bare(case.having(changed(file, [index], _aborting(point))).only([index]))
    starts = [beat.start for beat in beats(file.steps) if beat.start <= at]
    for start in reversed(starts[-3:]):
        near = case.only(range(start, beat_of(file.steps, at).stop))
        yield _bare(near)
        yield near


def transplanted(case: Candidate, solved: Candidate) -> Iterator[Candidate]:
    """One bug often crosses several boundaries, so try another leak's trigger between this one's parties."""
    file, donor = case.file, solved.file
    if file.shows_at is None or case.subject is None or solved.subject is None or donor.shows_at is None:
        return
    anonymous = "anonymous" in (KINDS[file.code].boundary, KINDS[donor.code].boundary)
    if (
        crossing_in(donor) is not None
        or len(donor.cast) != 2
        or anonymous
        or not (is_leak(file.code) and is_leak(donor.code))
    ):
        return
    fixture = file.fixtures[case.subject]
    cast = (file.cast[fixture.owner], file.cast[file.steps[file.shows_at].actor])
    if file.code != donor.code and not any(p.lookalike for p in (*cast, *donor.cast)):
        moved = replace(
            reordered(donor, range(len(donor.steps))),
            scenario=file.scenario,
            code=file.code,
            cast=cast[::-1] if donor.fixtures[solved.subject].owner else cast,
            fixtures=tuple(replace(f, scope=fixture.scope) for f in donor.fixtures),
        )
        yield solved.having(moved)


def forced(case: Candidate) -> Iterator[Candidate]:
    """Load meets a race by luck. These put the owner's read and the showing one in flight together."""
    file, at, subject = case.file, case.file.shows_at, case.subject
    if at is None or subject is None or not is_leak(file.code) or file.steps[at].expect not in READS:
        return
    if crossing_in(file) is not None:
        return
    plain = _bare(case.having(changed(file, range(len(file.steps)), alone)).only(()))
    file, at, subject = plain.file, plain.file.shows_at, plain.subject
    if at is None or subject is None:
        return
    fixture = file.fixtures[subject]
    said = subject if fixture.style == "prompt" else None
    owners = Step(fixture.owner, file.steps[at].op, "nothing", subject, said, file.steps[at].question)
    pair = changed(inserted(file, at + 1, owners), (at, at + 1), _released)
    yield from _as_holds(plain.having(pair))
    yield plain.having(pair)


def simpler(case: Candidate) -> Iterator[Candidate]:
    """Boldest first. Not all are simpler, as what a file cannot do without is put back."""
    yield from _lighter(case)
    file, at = case.file, case.file.shows_at
    if at is None:
        return
    everything = range(len(file.steps))
    yield from shortcuts(case)
    yield from _never_updated(case) if crossing_in(file) is None else ()
    yield case.only(range(beat_of(file.steps, at).stop))
    for actor in range(len(file.cast)):
        yield case.only(i for i in everything if file.steps[i].actor != actor)
    for fixture in range(len(file.fixtures)):
        if fixture != case.subject:
            yield case.without_fixtures({fixture})
    for beat in beats(file.steps):
        if len(beat) > 3:
            # A burst's first reads are the ones that later ones overwrite, so narrow it from the end.
            for width in sorted({2, len(beat) // 2, 3 * len(beat) // 4}):
                yield case.only(i for i in everything if i not in beat[width:])
    for chunk in _chunks(everything):
        yield case.only(i for i in everything if i not in chunk)
    for beat in beats(file.steps):
        if len(beat) > 1:
            yield case.having(changed(file, beat, alone))
            yield case.having(changed(reordered(file, _reversing(everything, beat)), beat, alone))
    for plainer in _PLAINER:
        fancy = [index for index in everything if plainer(file.steps[index]) != file.steps[index]]
        for indexes in (fancy, *([index] for index in fancy[:8])):
            yield case.having(changed(file, indexes, plainer))


def steadier(case: Candidate) -> Iterator[Candidate]:
    """The same experiment under other timings, which may hit a narrow window more often."""
    file = case.file
    if file.background:
        return
    yield from _as_holds(case)
    aborts = [index for index, step in enumerate(file.steps) if step.disturbance == "abort"]
    for point in _ABORT_POINTS if aborts else ():
        yield case.having(changed(file, aborts, _aborting(point)))
    for beat in beats(file.steps):
        if 1 < len(beat) <= 3:
            yield case.having(changed(file, beat, _released))
            turned = reordered(file, _reversing(range(len(file.steps)), beat))
            yield case.having(changed(turned, beat, _released))
    yield from forced(case)


def unprimed(case: Candidate, *, lags: bool) -> ReplayFile | None:
    """The file without the owner's plain reads before the leak, if it is a stored record's."""
    file, steps = case.file, case.file.steps
    stored = any(step.expect == "store" and step.fixture == case.subject for step in steps)
    if file.shows_at is None or case.subject is None or not stored or not is_leak(file.code):
        return None
    if any(step.slot or step.expect == "tamper" for step in steps):
        return None  # the borrowed id is the cause
    owner = file.fixtures[case.subject].owner
    priming = [
        index
        for index, step in enumerate(steps[: file.shows_at])
        if step.actor == owner and step.expect in READS and not step.overlap and not step.disturbance
    ]
    if not priming:
        return file
    rest = [index for index in range(len(steps)) if index not in priming]
    if lags:
        # The owner's reads also waited for a slow index, so the next step must wait in their place.
        following = next(index for index in rest if index > priming[0])
        if steps[following].overlap:
            return None
        file = changed(file, [following], lambda s: replace(s, settle=True, after=tuple(range(priming[0]))))
    return reordered(file, rest)


def _bare_crossings(case: Candidate, crossing: int, at: int) -> Iterator[Candidate]:
    """The crossing alone: first in turns and at once, then as it was timed and with time for its effect."""
    file, steps = case.file, case.file.steps
    prompt = case.having(changed(file, range(len(steps)), lambda step: replace(alone(step), settle=False)))
    yield prompt.only(())
    if at == crossing:
        yield prompt.only(comparisons(file, crossing))
        yield case.only([*comparisons(file, crossing), *beat_of(steps, crossing)])
        return
    finds = [n for n in range(crossing) if (steps[n].expect, steps[n].op) == ("find", steps[at].op)]
    patient = changed(file, [at], lambda step: replace(step, settle=True, after=(crossing,)))
    yield case.having(patient).only([*finds, *beat_of(steps, crossing)])


def _one_record(case: Candidate, at: int) -> Iterator[Candidate]:
    """Only what befell the subject's record: first on the read that showed it, then on every read."""
    steps, lineage = case.file.steps, case.lineage()
    near = [i for i in range(at) if steps[i].kind in HOOKS or steps[i].fixture in lineage or steps[i].overlap]
    alike = (steps[at].op, steps[at].expect)
    yield case.only(
        i
        for i in near
        if steps[i].kind in HOOKS or steps[i].overlap or (steps[i].op, steps[i].expect) == alike
    )
    yield case.only(near)


def _never_updated(case: Candidate) -> Iterator[Candidate]:
    """A leak that showed after an update may not need it: write the new text in the first place."""
    file, new = case.file, case.subject
    for index, update in enumerate(file.steps[: file.shows_at] if is_leak(file.code) else ()):
        if update.expect == "revise" and update.carries == new:
            steps = tuple(
                replace(step, fixture=new, carries=None if step.carries is None else new)
                if step.fixture == update.fixture
                else step
                for step in file.steps
            )
            rest = [other for other in range(len(steps)) if other != index]
            yield case.having(reordered(replace(file, steps=steps), rest)).mended()


def _inherited(case: Candidate, at: int) -> Candidate | None:
    """A read by id of one's own record showed another's: try a delete, and then a write that gets its id."""
    file, shown, subject = case.file, case.file.steps[at], case.subject
    if subject is None or shown.fixture in (None, subject) or not case.abilities.ops[shown.op].by_id:
        return None
    if file.fixtures[shown.fixture or 0].owner != shown.actor or shown.overlap:
        return None
    case = case.having(changed(file, range(len(file.steps)), alone)).only(())
    steps = case.file.steps
    first = [i for i, step in enumerate(steps) if step.fixture == case.subject]
    if not first or steps[first[-1]].expect != "remove" or any(f.is_parent for f in case.file.fixtures):
        return case
    return case.having(reordered(case.file, [*first, *(i for i in range(len(steps)) if i not in first)]))


def _bare(case: Candidate) -> Candidate:
    """With no fixture but the subject, and no waiting."""
    case = case.having(changed(case.file, range(len(case.file.steps)), _PLAINER[0]))
    if case.subject is None or not is_leak(case.file.code):
        return case
    return case.without_fixtures(set(range(len(case.file.fixtures))) - {case.subject})


def _lighter(case: Candidate) -> Iterator[Candidate]:
    if (background := case.file.background) is None:
        return
    half = len(background.episodes) // 2
    for lighter in (
        None,
        replace(background, concurrency=max(1, background.concurrency // 2)),
        replace(background, episodes=background.episodes[: max(half, 1)]),
        replace(background, episodes=background.episodes[half:]),
    ):
        yield case.having(replace(case.file, background=lighter))


def _as_holds(case: Candidate) -> Iterator[Candidate]:
    file = case.file
    for beat in beats(file.steps) if case.abilities.can_hold else ():
        leaders = sorted(beat, key=lambda index: index != file.shows_at) if 1 < len(beat) <= 3 else []
        for leader in leaders:
            if case.abilities.ops[file.steps[leader].op].has_body:
                steps = list(file.steps)
                for index in beat:
                    timing: Timing = "held" if index == leader else "whole"
                    steps[index] = replace(
                        alone(steps[index]), overlap=file.steps[index].overlap, timing=timing
                    )
                inside = [leader, *(index for index in beat if index != leader)]
                order = [*range(beat.start), *inside, *range(beat.stop, len(steps))]
                yield case.having(reordered(replace(file, steps=tuple(steps)), order))


def _released(step: Step) -> Step:
    return replace(alone(step), overlap=step.overlap or 1, timing="released")


def _aborting(point: float) -> Callable[[Step], Step]:
    return lambda step: replace(step, abort_at=point, abort_gap=max(step.abort_gap, _LEAST_ABORT_GAP))


def _reversing(everything: range, beat: range) -> list[int]:
    return [*everything[: beat.start], *reversed(beat), *everything[beat.stop :]]


def _chunks(indexes: Sequence[int]) -> Iterator[Sequence[int]]:
    size = len(indexes)
    while size > 1:
        size = (size + 1) // 2
        for start in reversed(range(0, len(indexes), size)):
            yield indexes[start : start + size]
