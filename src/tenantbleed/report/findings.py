"""A run's findings as the report gives them: what crossed, where, why, and which are one bug."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from tenantbleed.judge.severity import severity_of
from tenantbleed.model.brief import Brief
from tenantbleed.model.findings import Example, split_fingerprint
from tenantbleed.model.report import Finding
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import FindingTally
from tenantbleed.model.vocabulary import SEVERITIES, SURFACES
from tenantbleed.report.causes import (
    SERVICE_WIDE,
    cause_name,
    collision_behind,
    explain,
    planting_behind,
    showing_op,
)
from tenantbleed.report.explanations import meaning_of

_FORGETS = "If the store lets records expire or evicts them, set `target.forgets = true`."
_LIKE_AN_EVICTION = ("-overwrite", "-mutation", "other-record-changed")
_RESPELL = "If the two are one, spell it one way. If not, have the service compare ids exactly and whole."
# Where plain callers leak, so do these special ones, and their own steps cannot tell the difference.
_SPECIAL_CASE_OF = {
    "lookalike": ("filter", "cache"),
    "leftover-identity": ("cache",),
    "similarity-cache": ("cache",),
}
# These leaks follow from a faulty write, whose own finding has a code with this ending.
_FOLLOWS_A_WRITE = {"planted": "-injection", "collision": "-overwrite"}


def replay_path(fingerprint: str) -> str:
    return f"replays/{re.sub(r'[^A-Za-z0-9_-]', '.', fingerprint)}.json"


def script_path(fingerprint: str) -> str:
    return replay_path(fingerprint).removesuffix(".json") + ".sh"


def findings_of(state: RunState, scripted: Collection[str]) -> list[Finding]:
    """The most severe first, and among those the best understood."""
    findings = [
        _finding(state, name, tally, name in scripted) for name, tally in state.tally.findings.items()
    ]
    findings.sort(
        key=lambda f: (
            SEVERITIES.index(f.severity),
            not f.cause,
            f.cause in _SPECIAL_CASE_OF or f.cause in _FOLLOWS_A_WRITE,
            bool(f.trigger and planting_behind(f.trigger)),
            (f.scenario, f.cause) == ("context-bleed", "reused-id"),  # its steps may need an earlier attempt
            -(f.reproduces.rate if f.reproduces else 0),
            f.first_seen,
            f.fingerprint,
        )
    )
    leaders: list[Finding] = []
    for finding in findings:
        if slip := _slip(finding.owner, finding.reader, state.brief):
            finding.cause, finding.remedy = "near-twins", _RESPELL
            finding.hypothesis = f"The likeliest cause is a slip in the accounts. {slip}"
            continue
        if finding.cause and finding.known is None:
            if leader := next((each for each in leaders if _is_same_bug(finding, each)), None):
                finding.same_as = leader.fingerprint
                if leader.cause in _SPECIAL_CASE_OF.get(finding.cause, ()):
                    finding.cause = leader.cause
            else:
                leaders.append(finding)
        code = split_fingerprint(finding.fingerprint).code
        finding.hypothesis, finding.remedy = explain(code, finding.cause, finding.trigger)
        if code == "record-lost" or (code.endswith(_LIKE_AN_EVICTION) and not finding.cause):
            finding.remedy += f" {_FORGETS}"
    return findings


def _finding(state: RunState, fingerprint: str, tally: FindingTally, scripted: bool) -> Finding:
    brief, replay = state.brief, state.replays.get(fingerprint)
    scenario, code, _ = split_fingerprint(fingerprint)
    fresh = brief.unaccepted(fingerprint, tally.ops)
    replayed = showing_op(replay) if replay else ""

    def rank(each: Example) -> tuple[bool, ...]:
        """The example that is shown is one that neither the plan nor a slip in it can explain away."""
        op = each.evidence.op
        return op not in fresh, bool(_slip(each.owner, each.reader, brief)), op != replayed

    examples = sorted(tally.examples, key=rank)
    example = next(iter(examples), None)
    meaning = meaning_of(code, example.evidence.part if example else None)
    surfaces = {*tally.surfaces, *(brief.surfaces.get(op) for op in tally.ops)}
    ops = sorted(tally.ops)
    return Finding(
        fingerprint=fingerprint,
        scenario=scenario,
        severity=severity_of(code),
        boundary=tally.boundary,
        surfaces=[surface for surface in SURFACES if surface in surfaces],
        count=tally.count,
        replay=replay_path(fingerprint) if replay else None,
        script=script_path(fingerprint) if scripted else None,
        no_script=state.unscripted.get(fingerprint, ""),
        title=meaning.title,
        expected=meaning.expected,
        observed=meaning.observed,
        owner=example.owner if example else "",
        reader=example.reader if example else "",
        ops=ops,
        routes=list(dict.fromkeys(route for op in (*fresh, *ops) for route in brief.routes.get(op, ()))),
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
        limits=meaning.limits,
        known=brief.known[fingerprint] if brief.accepts(fingerprint, ops) else None,
    )


def _slip(owner: str, reader: str, brief: Brief) -> str:
    """Words on the two callers' rows in the accounts, if their names are nearly the same."""
    for twins in brief.near_twins:
        first, second = (f"tenant {', user '.join(ids)}, " for ids in (twins.first, twins.second))
        if any(a.startswith(first) and b.startswith(second) for a, b in ((owner, reader), (reader, owner))):
            return twins.words
    return ""


def _is_same_bug(finding: Finding, leader: Finding) -> bool:
    if finding.trigger and finding.cause in _FOLLOWS_A_WRITE:
        write = planting_behind(finding.trigger) or collision_behind(finding.trigger)
        if write and leader.cause == finding.boundary + _FOLLOWS_A_WRITE[finding.cause]:
            return write.op in leader.ops
    special = leader.cause in _SPECIAL_CASE_OF.get(finding.cause, ())
    if not special and _kind(finding) != _kind(leader):
        return False
    if not special and finding.cause in SERVICE_WIDE:
        return True
    # A filter guards one boundary of one route. A cache is in front of one route, for every boundary.
    same_code = split_fingerprint(finding.fingerprint).code == split_fingerprint(leader.fingerprint).code
    same_route = finding.trigger is not None and showing_op(finding.trigger) in leader.ops
    return same_route and (same_code or (leader.cause == "cache" and finding.cause != "lookalike"))


def _kind(finding: Finding) -> str:
    """A volley is a hold that was met by luck."""
    return "hold" if finding.cause == "volley" else finding.cause
