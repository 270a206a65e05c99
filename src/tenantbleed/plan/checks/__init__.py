"""What a plan must satisfy beyond its types."""

from tenantbleed.plan.checks.blindness import check_blindness
from tenantbleed.plan.checks.names import check_names
from tenantbleed.plan.checks.operations import check_operations
from tenantbleed.plan.checks.requests import check_requests
from tenantbleed.plan.checks.settings import check_settings
from tenantbleed.plan.problems import Problems
from tenantbleed.plan.schema import Plan


def check_plan(plan: Plan, problems: Problems) -> None:
    for check in (check_settings, check_requests, check_operations, check_names, check_blindness):
        check(plan, problems)
