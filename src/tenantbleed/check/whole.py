"""A whole check: set-up and login, the walkthrough, then clean-up whatever happened."""

from collections.abc import Callable

import uvloop

from tenantbleed.check import transcript
from tenantbleed.check.callers import callers
from tenantbleed.check.outlook import not_tried, outlook
from tenantbleed.check.sections import PROBLEM, WARNING, Section
from tenantbleed.check.tap import Tap
from tenantbleed.check.walkthrough import Walkthrough
from tenantbleed.engine.access.messages import AccessCall
from tenantbleed.engine.signals import until_interrupted
from tenantbleed.engine.standalone import open_standalone
from tenantbleed.model.errors import AccessError
from tenantbleed.plan.schema import Load, Plan
from tenantbleed.report.forecast import Workload, in_words
from tenantbleed.scenarios.spending import budgets_of
from tenantbleed.targets.plugins import schedule_for


def check_service(plan: Plan, load: Load, show: Callable[[Section], None]) -> bool:
    """False if a signal cut it short. It cleans up even then."""
    return uvloop.run(until_interrupted(try_plan(plan, load, show)))


async def try_plan(plan: Plan, load: Load, show: Callable[[Section], None]) -> None:
    """Gives `show` each section as it is ready. Raises UsageError before anything is sent, or not at all."""
    schedule = schedule_for(plan, 0)
    ahead = outlook(schedule)
    access: list[AccessCall] = []

    def tell(*sections: Section) -> None:
        for section in (*transcript.of_access(access, transcript.Veil(plan.evidence.raw)), *sections):
            show(section.safe(session.secrets))
        access.clear()

    async with open_standalone(plan, wrap=Tap, on_access=access.append) as session:
        tell(callers(schedule.abilities))
        walkthrough = Walkthrough(session, tell)
        try:
            await session.callers.obtain(walkthrough.identity)
        except AccessError as error:
            tell(Section("operations", [(PROBLEM, f"None was tried, since {error}.")]))
        else:
            tell()
            await walkthrough.run()
        finally:
            if left := await walkthrough.clean_up():
                tell(Section("clean-up", [(WARNING, warning) for warning in left]))
    latencies = {name: op.typical for name, op in session.meter.ops.items() if op.typical}
    lines = in_words(Workload(schedule, load, latencies), budgets_of(plan), is_measured=bool(latencies))
    ahead.add("forecast", *lines)
    tell(not_tried(schedule), ahead)  # after the sections of the teardown
