"""Removes what a killed discovery left, going by its journal, as the discovery itself would have."""

from pathlib import Path

import uvloop

from tenantbleed.discover.drafting import sends_text
from tenantbleed.discover.journal import Entry, Heading, SavedRecord, SavedTable
from tenantbleed.discover.pool import Kind
from tenantbleed.discover.records import OwnRecords, TrialRecord
from tenantbleed.discover.start import Start
from tenantbleed.discover.workbench import open_records
from tenantbleed.engine.journal import open_journal
from tenantbleed.engine.session import RunKeys
from tenantbleed.model.errors import UsageError
from tenantbleed.records.record import Record, State


def recover(path: Path, plan: Path, max_rate: float | None) -> list[str]:
    """Gives what may remain. The journal is deleted if nothing does."""
    with open_journal(path, new=False) as journal:
        entries: list[Entry] = journal.read(Entry)
        if not isinstance(heading := next(iter(entries), None), Heading):
            raise UsageError(f"{path} is no journal of a discovery.")
        start = Start(plan, None, max_rate=max_rate, address=heading.target)
        remaining = uvloop.run(_remove(start, heading, entries))
        if not remaining:
            path.unlink()
        return remaining


async def _remove(start: Start, heading: Heading, entries: list[Entry]) -> list[str]:
    tables = {each.resource: each.ops for each in entries if isinstance(each, SavedTable)}
    for ops in tables.values():
        # Early journals name no read before the first write is answered. Its collection is the likely list.
        path = ops.get("write", {}).get("request", "").removeprefix("POST ")
        if (
            ops.keys() == {"write", "delete"}
            and ops["delete"].get("request") == f"DELETE {path.rstrip('/')}/{{id}}"
        ):
            ops["list"] = {"request": f"GET {path}"}
    kinds = {name: Kind(name, name, is_written=True, handling=ops) for name, ops in tables.items()}
    saved = {each.serial: each for each in entries if isinstance(each, SavedRecord)}
    routes = {each.resource: each.route for each in saved.values()}
    async with open_records(start, RunKeys(heading.namespace, heading.key), None) as records:
        restored: dict[int, TrialRecord] = {}
        for serial, each in sorted(saved.items()):
            restored[serial] = _restore(records, each, kinds, restored)
        records.all += restored.values()
        return [records.describe(each, routes[each.kind.name]) for each in await records.clean_up()]


def _restore(
    records: OwnRecords, saved: SavedRecord, kinds: dict[str, Kind], earlier: dict[int, TrialRecord]
) -> TrialRecord:
    """The saved id is not trusted until a read has shown the record's text under it again."""
    is_known = records.trial.session.population.holds(saved.principal)
    if not is_known or records.trial.identity(saved.principal)[:2] != saved.owner:
        raise UsageError("the plan has other accounts than the discovery had: use its plan.")
    if saved.resource not in kinds or not saved.markers:
        raise UsageError(f"the journal is damaged: it does not describe `{saved.resource}`.")
    kind = kinds[saved.resource]
    kind.has_text = sends_text(kind.handling.get("write", {}))
    parents = [earlier[serial] for serial in saved.parents if serial in earlier]
    if not parents and saved.parent in earlier:
        parents = [*earlier[saved.parent].parents, earlier[saved.parent]]
    for parent in parents:
        parent.changes += 1
        parent.kind.inner_nouns.add(kind.name)
    stored = Record(saved.id, saved.captures, state=State.DOUBTFUL if saved.is_stored else State.GONE)
    if saved.was_seen:
        stored.seen_at = 0.0
    topic, markers = records.topic(saved.serial, saved.is_standing), list(saved.markers.values())
    # The kill may have come just after a delete. A new set-up, though, may give another scope.
    changes = int(not records.trial.session.plan.setup)
    return TrialRecord(
        kind,
        saved.serial,
        topic,
        parents,
        markers,
        saved.principal,
        False,
        stored,
        saved.is_doubtful,
        changes,
    )
