"""A whole check: set-up and login, the trial, then clean-up whatever happened."""

import os
from collections.abc import Callable

from tenantbleed.checking import transcript
from tenantbleed.checking.outlook import not_tried, outlook
from tenantbleed.checking.sections import PROBLEM, WARNING, Section
from tenantbleed.checking.tap import Tap, Tapped
from tenantbleed.checking.trial import Trial
from tenantbleed.model.errors import AccessError
from tenantbleed.plan.schema import Plan
from tenantbleed.schedule.naming import namespace_from
from tenantbleed.schedule.schedule import Schedule
from tenantbleed.targets.access.broker import Broker, Exchange, Grant
from tenantbleed.targets.access.callers import Callers
from tenantbleed.targets.opening import open_target
from tenantbleed.targets.plugins import catalogue_for
from tenantbleed.worker.runtime import Runtime


async def try_plan(plan: Plan, show: Callable[[Section], None]) -> None:
    """Gives `show` each section as it is ready. Raises UsageError before anything is sent, or not at all."""
    schedule = Schedule(
        plan, 0, scenarios=plan.load.scenarios, weights=plan.load.weights, catalogue=catalogue_for(plan)
    )
    ahead = outlook(schedule)
    calls: list[Tapped] = []
    exchanges: list[Exchange] = []
    namespace = namespace_from(os.urandom(16))
    broker = Broker(plan, namespace, on_request=exchanges.append)

    async def ask(tenant: str, user: str, stale: int | None, provision: bool) -> Grant:
        return await broker.grant(tenant, user, stale=stale, provision=provision)

    target = await open_target(plan, lambda transport: Tap(transport, calls))
    runtime = Runtime(plan, target, namespace, os.urandom(16).hex(), ask)
    runtime.callers = Callers(plan, namespace, ask, exchanges.append)

    def tell(*sections: Section) -> None:
        for section in (*transcript.of_access(exchanges), *sections):
            show(section.safe(broker.secrets | runtime.callers.secrets))
        exchanges.clear()

    trial = Trial(runtime, calls, tell)
    try:
        try:
            await runtime.callers.obtain(trial.identity)
        except AccessError as error:
            tell(Section("operations", [(PROBLEM, f"None was tried, since {error}.")]))
        else:
            tell()
            await trial.run()
    finally:
        tell(*await _clean_up(trial, runtime, broker))
    tell(not_tried(schedule), ahead)


async def _clean_up(trial: Trial, runtime: Runtime, broker: Broker) -> list[Section]:
    """A teardown that fails shows in its own section."""
    try:
        left = await trial.clean_up()
        if runtime.callers.needs_ending:
            await runtime.callers.end(trial.identity)
        await broker.teardown()
    finally:
        await runtime.aclose()
        await broker.aclose()
    return [Section("clean-up", [(WARNING, left)])] if left else []
