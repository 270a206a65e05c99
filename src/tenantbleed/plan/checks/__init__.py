"""What a plan must satisfy beyond its types."""

from tenantbleed.plan.checks.blindness import check_blindness
from tenantbleed.plan.checks.crossings import check_crossings
from tenantbleed.plan.checks.names import check_names
from tenantbleed.plan.checks.operations import check_operations
from tenantbleed.plan.checks.protocols import check_protocols
from tenantbleed.plan.checks.references import check_references
from tenantbleed.plan.checks.requests import check_requests, requests_of
from tenantbleed.plan.checks.settings import check_settings
from tenantbleed.plan.problems import Problems
from tenantbleed.plan.schema import Plan

_MAX_REQUESTS = 5000
_MAX_HEADER_TEXT = 32 * 1024


def check_plan(plan: Plan, problems: Problems) -> None:
    # Every request inherits the target's headers, so the work grows as the product of the two.
    if sum(len(name) + len(value) for name, value in plan.target.headers.items()) > _MAX_HEADER_TEXT:
        return problems.add(("target", "headers"), f"are over {_MAX_HEADER_TEXT:,} characters. Send less.")
    if sum(1 for _ in requests_of(plan)) > _MAX_REQUESTS:
        return problems.add(
            ("resources" if plan.resources else "ops",),
            f"with auth and set-up, is over {_MAX_REQUESTS:,} requests. Split the plan.",
        )
    for check in (
        check_settings,
        check_requests,
        check_protocols,
        check_operations,
        check_names,
        check_crossings,
        check_blindness,
        check_references,
    ):
        check(plan, problems)
