"""From a file to a checked Plan."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tenantbleed.model.errors import UsageError
from tenantbleed.model.op_names import kind_of, qualified, resource_of
from tenantbleed.plan.checks import check_plan
from tenantbleed.plan.checks.operations import surface_of
from tenantbleed.plan.documents import Bare, read_document
from tenantbleed.plan.problems import Problems
from tenantbleed.plan.protocols import as_plain_requests
from tenantbleed.plan.resources import with_resources
from tenantbleed.plan.schema import Plan
from tenantbleed.plan.secrets import find_secrets
from tenantbleed.plan.sections import specials
from tenantbleed.plan.values import Reader

FORMAT = 1
_LEAST_COVERAGE = 0.5  # of the routes in scope, where an OpenAPI file says which there are


def load_plan(path: Path, environ: Mapping[str, str] = os.environ) -> Plan:
    """Raises one UsageError, with a line for every problem. Sends nothing and runs no user code."""
    return plan_from(read_document(path), path, environ)


def plan_from(document: Any, path: Path, environ: Mapping[str, str]) -> Plan:
    """As `load_plan`, for a document that stands for the file at `path`."""
    if not isinstance(document, dict):
        raise UsageError(f"{path}: is not a table of keys. Start from `tenantbleed init`.")
    problems = Problems(path)
    _check_format(document.get("format", Bare("1", FORMAT)), problems)
    directory = path.absolute().parent
    resources = document.get("resources", {})
    reader = Reader(problems, environ, specials(directory), parents=bool(resources))
    not_keys: dict[str, Any] = {"directory": str(directory), "secrets": ()}
    plan: Plan = reader.struct(Plan, document, (), extra=("format", "resources"), **not_keys)
    ends_in_slash = plan.target.url.strip().endswith("/")
    plan = _with_roles(_with_defaults(with_resources(plan, resources, reader), document, problems))
    check_plan(plan, problems)
    problems.raise_any()
    plan = as_plain_requests(_with_ids_in_updates(plan), ends_in_slash=ends_in_slash)
    return replace(plan, secrets=find_secrets(plan, reader.from_environment))


def _with_ids_in_updates(plan: Plan) -> Plan:
    """An update may store its text under a new id, which its reply then has where a write's does."""
    writes = {
        qualified(resource_of(name), "update"): op
        for name, op in plan.ops.items()
        if kind_of(name) == "write"
    }
    ops = {name: replace(op, id=writes[name].id) if name in writes else op for name, op in plan.ops.items()}
    return replace(plan, ops=ops)


def _check_format(raw: Any, problems: Problems) -> None:
    version = raw.text if isinstance(raw, Bare) else raw
    if version == str(FORMAT):
        return
    if isinstance(raw, Bare) and type(raw.value) is int and raw.value > FORMAT:
        problems.add(("format",), f"format {version} is newer than format {FORMAT}. Upgrade tenantbleed.")
        problems.raise_any()  # a newer plan's keys would all look like mistakes
    problems.add(("format",), f"is not a version. Write format = {FORMAT}.")


def _with_defaults(plan: Plan, document: dict[str, Any], problems: Problems) -> Plan:
    """The defaults that depend on other keys."""
    target = replace(plan.target, url=plan.target.url.strip().rstrip("/"))
    written = document.get("target")
    if plan.auth and plan.auth.request and isinstance(written, dict) and "cookies" not in written:
        target = replace(target, cookies=True)
    ops = {name: replace(op, surface=surface_of(name, op, problems)) for name, op in plan.ops.items()}
    thresholds = plan.thresholds
    if target.openapi and thresholds.routes is None:
        thresholds = replace(thresholds, routes=_LEAST_COVERAGE)
    return replace(plan, target=target, ops=ops, thresholds=thresholds)


def _with_roles(plan: Plan) -> Plan:
    """In a plan with [roles], the accounts' `role` column is no secret."""
    if not plan.roles:
        return plan
    accounts = []
    for account in plan.identities.accounts:
        secrets = dict(account.secrets)
        accounts.append(replace(account, role=secrets.pop("role", ""), secrets=secrets))
    return replace(plan, identities=replace(plan.identities, accounts=tuple(accounts)))
