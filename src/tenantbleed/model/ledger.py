"""The ledger: where each of a run's obligations stands, going by its tally."""

from tenantbleed.model.brief import Brief
from tenantbleed.model.obligations import (
    BROKEN,
    HELD,
    UNSEEN_EFFECT,
    Entry,
    Obligation,
    furthest,
    obligation_of,
)
from tenantbleed.model.tally import ScenarioTally, Tally

Ledger = dict[Obligation, Entry]


def scenario_ledger(tally: ScenarioTally) -> Ledger:
    held = {key: furthest(tally.gaps.get(key), HELD) for key in (*tally.controlled, *tally.writes)}
    return {obligation_of(key): entry for key, entry in (tally.gaps | held).items()}


def run_ledger(brief: Brief, tally: Tally) -> Ledger:
    """An obligation that several scenarios try is held if any of them shows it."""
    ledger: Ledger = {}
    for scenario in tally.scenarios.values():
        for obligation, entry in scenario_ledger(scenario).items():
            ledger[obligation] = furthest(ledger.get(obligation), entry)
    for tried in [each for each, entry in ledger.items() if each.slot and entry is HELD]:
        # A try that names no slot is one more way to test the operation, and needless if it saw nothing.
        # But a service may refuse each of the owner's ids alone, and accept them all together.
        plain = ledger.get(tried._replace(slot=""))
        if plain and plain.verdict == "SKIPPED" and plain.reason != UNSEEN_EFFECT:
            del ledger[tried._replace(slot="")]
    if tally.episodes < brief.sweep_episodes:
        for planned in brief.scenarios:
            for key in planned.crossings:
                ledger.setdefault(obligation_of(key), not_reached(brief))
    for finding in tally.findings.values():
        ledger |= {Obligation(op, finding.boundary): BROKEN for op in finding.ops}
    return ledger


def not_reached(brief: Brief) -> Entry:
    reason = f"the run ended first: let it finish, with load.episodes at {brief.sweep_episodes} or more"
    return Entry("unproven", "SKIPPED", reason)
