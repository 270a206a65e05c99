"""The ledger: where each of a run's obligations stands, going by its tally."""

from tenantbleed.model.brief import Brief
from tenantbleed.model.obligations import BROKEN, HELD, Entry, Obligation, furthest, obligation_of
from tenantbleed.model.tally import ScenarioTally, Tally

Ledger = dict[Obligation, Entry]


def scenario_ledger(tally: ScenarioTally) -> Ledger:
    held = dict.fromkeys([*tally.controlled, *tally.writes], HELD)
    return {obligation_of(key): entry for key, entry in (tally.gaps | held).items()}


def run_ledger(brief: Brief, tally: Tally) -> Ledger:
    """An obligation that several scenarios try is held if any of them shows it."""
    ledger: Ledger = {}
    for scenario in tally.scenarios.values():
        for obligation, entry in scenario_ledger(scenario).items():
            ledger[obligation] = furthest(ledger.get(obligation), entry)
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
