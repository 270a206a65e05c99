"""A run's findings as the report gives them: what crossed, where, and why."""

import re
from collections.abc import Collection, Iterable
from math import inf

from msgspec.structs import replace

from tenantbleed.model.brief import Brief
from tenantbleed.model.findings import Example, split_fingerprint
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.report import Finding
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import FindingTally
from tenantbleed.model.vocabulary import SEVERITIES, SURFACES
from tenantbleed.report.causes import SERVICE_WIDE, cause_name, explain
from tenantbleed.report.defects import breadth, fold
from tenantbleed.scenarios.catalogue import KINDS

_FORGETS = "If the store lets records expire or evicts them, set `target.forgets = true`."
_RESPELL = "If the two are one, spell it one way. If not, have the service compare ids exactly and whole."


def replay_path(fingerprint: str) -> str:
    return f"replays/{re.sub(r'[^A-Za-z0-9_-]', '.', fingerprint)}.json"


def script_path(fingerprint: str) -> str:
    return replay_path(fingerprint).removesuffix(".json") + ".sh"


def findings_of(state: RunState, scripted: Collection[str], held: Collection[str]) -> list[Finding]:
    """The most severe first, and among those the best understood. `held` are the operations that held."""
    tallies = state.tally.findings
    findings = [_finding(state, name, tally, name in scripted) for name, tally in tallies.items()]
    findings.sort(
        key=lambda f: (
            SEVERITIES.index(f.severity),
            not f.cause,
            f.boundary == "anonymous",
            f.cause not in ("filter", "cache"),  # where plain callers leak, so do special ones
            f.cause in SERVICE_WIDE,
            -len(f.ops),
            breadth(f.slot) or inf,
            -(f.reproduces.rate if f.reproduces else 0),
            f.first_seen,
            f.fingerprint,
        )
    )
    changes = {
        name: _change_behind(file, tallies[name]) for name, file in state.replays.items() if name in tallies
    }
    fold(findings, {name: op for name, op in changes.items() if op}, held)
    for finding in findings:
        kind = KINDS[split_fingerprint(finding.fingerprint).code]
        finding.hypothesis, finding.remedy = explain(kind, finding.cause, finding.trigger)
        if slip := _slip(finding.owner, finding.reader, state.brief):
            finding.cause, finding.remedy = "near-twins", _RESPELL
            finding.hypothesis = f"The likeliest cause is a slip in the accounts. {slip}"
        elif kind.may_be_eviction and not (kind.crosses and finding.cause):
            finding.remedy += f" {_FORGETS}"
    return findings


def _change_behind(file: ReplayFile, tally: FindingTally) -> str:
    """The operation by which a neighbour had aimed a record at someone else, before a leak showed."""
    if file.shows_at is None or not KINDS[file.code].shows_in_one_reply:
        return ""
    # One sighting in an episode that plants nothing shows that the read is at fault itself.
    for example in tally.examples:
        if example.source is None and not any(
            f.target is not None or f.shares for f in example.episode.fixtures
        ):
            return ""
    shown = file.steps[file.shows_at]
    for step in reversed(file.steps[: file.shows_at]):
        fixture = None if step.fixture is None else file.fixtures[step.fixture]
        # After a collision, a writer gets the other's record by its own id.
        collides = fixture and fixture.shares and shown.kind in ("write", "get")
        if step.expect in ("store", "tamper") and (collides or (fixture and fixture.target is not None)):
            return step.op
    return ""


def _finding(state: RunState, fingerprint: str, tally: FindingTally, scripted: bool) -> Finding:
    brief, replay = state.brief, state.replays.get(fingerprint)
    scenario, code, _ = split_fingerprint(fingerprint)
    fresh = brief.unaccepted(fingerprint, tally.ops)
    replayed = replay and (replay.op or replay.steps[replay.shows_at or 0].op)

    def rank(each: Example) -> tuple[int, ...]:
        """First comes one that neither the plan nor a slip in it explains away, and that borrows least."""
        op, is_slip = each.evidence.op, bool(_slip(each.owner, each.reader, brief))
        # Only a sighting within one episode can show that nothing had to be borrowed.
        is_vague = not each.evidence.slot and (each.source is not None or each.episode.phase == "standing")
        return op not in fresh, is_slip, op != replayed, is_vague, breadth(each.evidence.slot)

    examples = sorted(tally.examples, key=rank)
    example = next(iter(examples), None)
    kind = KINDS[code].about(example.evidence.part if example else None)
    surfaces = {*tally.surfaces, *(brief.surfaces.get(op) for op in tally.ops)}
    ops = sorted(tally.ops)
    return Finding(
        fingerprint=fingerprint,
        scenario=scenario,
        severity=kind.severity,
        boundary=tally.boundary,
        surfaces=[surface for surface in SURFACES if surface in surfaces],
        count=tally.count,
        replay=replay_path(fingerprint) if replay else None,
        script=script_path(fingerprint) if scripted else None,
        no_script=state.unscripted.get(fingerprint, ""),
        commands=state.commands.get(fingerprint, []),
        title=kind.title,
        expected=kind.expected,
        observed=kind.observed,
        owner=example.owner if example else "",
        reader=example.reader if example else "",
        ops=ops,
        routes=routes_of(brief, [*fresh, *ops]),
        slot=example.evidence.slot if example else "",
        known_ops=[op for op in ops if op not in fresh],
        first_seen=round(tally.first_seen, 3),
        last_seen=round(tally.last_seen, 3),
        requests_to_first=tally.requests_before,
        phase=example.episode.phase if example else "",
        evidence=[kept.evidence for kept in examples],
        reproduces=replay.reproduces if replay else None,
        trigger=replace(replay, background=None) if replay else None,
        background=replay.background.concurrency if replay and replay.background else 0,
        cause=cause_name(replay),
        limits=kind.limits,
        known=brief.known[fingerprint] if brief.accepts(fingerprint, ops) else None,
    )


def routes_of(brief: Brief, ops: Iterable[str]) -> list[str]:
    """Spelt as in the coverage, so that two operations on one route give the same name."""
    routes: list[str] = []
    for op in ops:
        listed = [each for each in brief.listed_routes if op in each.ops]
        names = [each.route.partition("?")[0] if each.described else each.route for each in listed]
        routes += names or brief.routes.get(op, ())
    return list(dict.fromkeys(routes))


def _slip(owner: str, reader: str, brief: Brief) -> str:
    """Words on the two callers' rows in the accounts, if their names are nearly the same."""
    for twins in brief.near_twins:
        first, second = (f"tenant {', user '.join(ids)}, " for ids in (twins.first, twins.second))
        if any(a.startswith(first) and b.startswith(second) for a, b in ((owner, reader), (reader, owner))):
            return twins.words
    return ""
