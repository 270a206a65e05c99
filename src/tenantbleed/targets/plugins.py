"""Importing the scenarios that a plan brings along."""

import importlib
import sys

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.schema import Plan
from tenantbleed.schedule.catalogue import BUILT_IN
from tenantbleed.schedule.script import Scenario


def catalogue_for(plan: Plan) -> tuple[Scenario, ...]:
    """The built-in scenarios, then the plan's own."""
    if plan.plugins and str(plan.directory) not in sys.path:
        sys.path.insert(0, str(plan.directory))
    return (*BUILT_IN, *map(_imported, plan.plugins))


def _imported(reference: str) -> Scenario:
    module, _, name = reference.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise UsageError(f"plugins: cannot import {reference!r}: {error}") from error
    if not isinstance(found, Scenario):
        raise UsageError(f"plugins: {reference!r} is not a Scenario")
    return found
