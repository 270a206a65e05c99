"""A session for a command with no coordinator, such as `check`, which keeps its own journal."""

import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec

from tenantbleed.engine.access.messages import AccessCall, Made
from tenantbleed.engine.access.needs import Needs
from tenantbleed.engine.anchor import Anchor
from tenantbleed.engine.journal import SUFFIX, open_journal
from tenantbleed.engine.session import RunKeys, Session, open_session
from tenantbleed.model.errors import UsageError
from tenantbleed.model.recovery import Entry, Heading, Leftover
from tenantbleed.model.tally import count
from tenantbleed.plan.schema import Plan
from tenantbleed.targets.transport import Transport


@asynccontextmanager
async def open_standalone(
    plan: Plan,
    *,
    wrap: Callable[[Transport], Transport] = lambda same: same,
    on_access: Callable[[AccessCall], None] = lambda _: None,
) -> AsyncIterator[Session]:
    """The journal is deleted at the end, unless `cleanup` could do more. A warning then names it."""
    keys, needs, unremoved = RunKeys.fresh(), Needs(plan), set[int]()
    path = Path(tempfile.gettempdir(), f"tenantbleed-{keys.namespace}{SUFFIX}")

    def note_leftover(leftover: Leftover) -> None:
        journal.note(leftover.serial, Entry(leftover=needs.without_secrets(leftover, session.secrets)))
        (unremoved.discard if leftover.fixtures == [] else unremoved.add)(leftover.serial)

    def note_made(made: Made) -> None:
        with suppress(UsageError):  # the next write is refused for the same cause
            journal.note((made.level, made.tenant, made.user), Entry(made=msgspec.to_builtins(made)))

    def note_anchor(leftover: Leftover | None) -> None:
        journal.note("anchor", Entry(anchor=leftover or Leftover(0, [])))

    with open_journal(path, new=True) as journal:
        is_needed = False
        try:
            target = plan.target.adapter or plan.target.asgi or plan.target.url
            journal.note("heading", Entry(heading=Heading(*keys, target)))
            async with open_session(plan, keys, wrap=wrap) as session:
                session.safety.journal, session.on_access = note_leftover, on_access
                session.broker.on_made = note_made
                anchor = Anchor(session, session.broker, note_anchor)
                await anchor.plant()
                session.safety.stop = anchor.stop
                try:
                    yield session
                finally:
                    is_needed = bool(unremoved) and session.abilities.can_delete
                    await anchor.check()
            if is_needed := is_needed or bool(session.failed_teardowns):
                count(
                    session.meter.tally.warnings, f"to remove what is left, run `tenantbleed cleanup {path}`"
                )
        finally:
            if not is_needed:
                path.unlink(missing_ok=True)
