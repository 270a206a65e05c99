"""What a discovery has learnt, as a plan in TOML."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Table

from tenantbleed.discover.pool import Kind, Op
from tenantbleed.discover.slots import slots_of
from tenantbleed.discover.start import Start
from tenantbleed.discover.survey import Survey
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import Bare
from tenantbleed.plan.openapi.shapes import table
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.problems import printable
from tenantbleed.plan.schema import Consistency
from tenantbleed.plan.variables import as_literal

_ORDER = ("write", "get", "list", "search", "update", "delete")
_STEPS = (("setup",), ("teardown",))
_REFUSALS = ("status", "refused")
# An error with a path or a code is a resolver's refusal, and no fault in the document.
_RESOLVERS_REFUSAL = (
    "errors[?(path || extensions.code) && "
    "!contains(['UNAUTHENTICATED', 'THROTTLED', 'RATE_LIMITED', 'INTERNAL_SERVER_ERROR'], extensions.code)]"
)
_PAGERS = ("{cursor}", "{offset}", "{page_number}", "{page_index}")
_LAG_MARGIN = 3  # a run's load slows an index further
_MOST_ATTEMPTS = 100
_WIDEST = 110


def is_worth_writing(survey: Survey) -> bool:
    """Reads that name nothing and show no record could never see a leak."""
    ops = survey.account.ops.values()
    return survey.kinds not in ([], [survey.account]) or any(
        op.ids or slots_of(survey, survey.account, op) for op in ops
    )


def checked_plan(heading: list[str], start: Start, survey: Survey, out: Path) -> str:
    """An operation that the loader would refuse is left out, so that one odd route costs only itself."""
    while True:
        text = plan_text(heading, start.document(out), survey, start.plan.consistency)
        try:
            start.check(text, out)
        except UsageError as error:
            faults = re.findall(r"resources\.(\w+)\.ops\.(\w+)\S*: (.*)", str(error))
            kinds = {kind.name: kind for kind in survey.kinds}
            faults = [each for each in faults if each[0] in kinds and each[1] in kinds[each[0]].ops]
            if not faults:
                raise
            for kind, name, why in faults:
                survey.drop(kinds[kind], name, f"it worked, but no plan can hold it: {why}")
        else:
            return text


def plan_text(
    heading: list[str], document: dict[str, Any], survey: Survey, consistency: Consistency | None = None
) -> str:
    """`document` has the plan's other tables, as they were read."""
    document = {key: dict(value) if isinstance(value, dict) else value for key, value in document.items()}
    resources = {kind.name: _resource(survey, kind) for kind in survey.kinds}
    _drop_unused_captures(resources)
    if survey.public:
        document["target"]["public"] = [
            *_listed(document["target"].get("public")),
            *(_literal(each.name) for each in survey.all_routes if each in survey.public),
        ]
    if setup := _setup(survey, names_in(resources)):
        levels = document.setdefault("setup", {})
        levels["user"] = [*_listed(levels.get("user")), *setup]
    if consistency and consistency.interval:
        needed = min(math.ceil(_LAG_MARGIN * survey.slowest / consistency.interval), _MOST_ATTEMPTS)
        if needed > consistency.attempts:
            document["consistency"] = table(document.get("consistency")) | {"attempts": needed}
    untested: dict[str, dict[str, str]] = {}
    for route, (why, reason) in survey.left_out().items():
        untested.setdefault(why, {})[_literal(route.name)] = _literal(reason)
    document |= {"resources": resources, "untested": untested}
    text = tomlkit.dumps(_table({key: value for key, value in document.items() if value != {}}, ()))
    return "".join(f"# {printable(line)[:300]}\n" for line in heading) + "\n" + text.lstrip()


def _resource(survey: Survey, kind: Kind) -> dict[str, Any]:
    """What the start plan promised for a resource of the same name is kept."""
    keys = {key: value for key, value in table(survey.declared.get(kind.name)).items() if key != "ops"}
    keys = ({"ids": "unique"} if kind.is_random else {"ids": "word"} if kind.picks_words else {}) | keys
    ops = {}
    for name in dict.fromkeys([*(each for each in _ORDER if each in kind.ops), *kind.ops]):
        op = kind.ops[name]
        ops[name] = op.keys | _refusals(op) | {"slots": {} if kind.is_twin else slots_of(survey, kind, op)}
    # Clean-up deletes by the ids in `records`, and a search of several kinds may give another kind's.
    others = {op.route for each in survey.kinds if each.noun != kind.noun for op in each.ops.values()}
    if "search" in ops and kind.ops["search"].route in others and not ("get" in ops or kind.is_unique):
        ops["search"].pop("records", None)
    return keys | {"ops": ops}


def _refusals(op: Op) -> dict[str, Any]:
    """The second account sends only reads. A record's other routes tend to refuse in the same way."""
    related = [op, *(each for kind in op.kinds for each in kind.ops.values() if kind in each.kinds)]
    found = {key: each.keys[key] for each in reversed(related) for key in _REFUSALS if key in each.keys}
    return ({"refused": _RESOLVERS_REFUSAL} if "graphql" in op.keys else {}) | found


def _drop_unused_captures(resources: dict[str, Any]) -> None:
    used = {name.rpartition(".")[2] for name in names_in(resources)}
    for resource in resources.values():
        for name, op in resource["ops"].items():
            op["capture"] = {key: at for key, at in op.get("capture", {}).items() if key in used}
            resource["ops"][name] = {k: v for k, v in op.items() if v or k not in ("capture", "slots")}


def _setup(survey: Survey, used: frozenset[str]) -> list[dict[str, Any]]:
    requests = []
    for keys in survey.setup.values():
        capture = {name: at for name, at in keys["capture"].items() if name in used}
        first_page = {key: _without_pagers(value) for key, value in keys.items() if key != "next"}
        requests += [
            {k: v for k, v in first_page.items() if v or k != "params"} | {"capture": capture}
        ] * bool(capture)
    return requests


def _without_pagers(value: Any) -> Any:
    if not isinstance(value, dict):
        return "{uuid}" if value == "{query}" else value  # it is only there to get past a cache
    return {key: _without_pagers(item) for key, item in value.items() if item not in _PAGERS}


def _listed(value: Any) -> list[Any]:
    """A plan may give one item in place of a list."""
    return value if isinstance(value, list) else [value] if value else []


def _literal(text: str) -> str:
    return as_literal(text, template=False)


def _table(keys: Mapping[str, Any], path: tuple[str, ...]) -> Table:
    """Each resource and operation has a heading. What is inside a request stays on its line."""
    depth = {"resources": 4, "ops": 2, "untested": 2}.get(path[0], 1) if path else 1
    has_headings = len(path) < depth and all(isinstance(each, dict) for each in keys.values())
    written = tomlkit.table(is_super_table=bool(path) and (has_headings or path in _STEPS))
    for key, value in keys.items():
        if isinstance(value, Bare) and value.value is None:
            continue
        if isinstance(value, dict) and len(path) < depth:
            written[key] = _table(value, (*path, key))
        elif path in _STEPS and isinstance(value, list) and value:
            written[key] = steps = tomlkit.aot()
            steps.extend(_table(table(step), (*path, key)) for step in value)
        else:
            written[key] = _inline(value, may_spread=True)
    return written


def _inline(value: Any, *, may_spread: bool = False) -> Any:
    if isinstance(value, dict):
        written = tomlkit.inline_table()
        written.update({key: _inline(item) for key, item in value.items()})
        return written
    if isinstance(value, list | tuple):
        listed = tomlkit.array()
        listed.extend(map(_inline, value))
        return listed.multiline(may_spread and len(listed.as_string()) > _WIDEST)
    if isinstance(value, Bare):
        # TOML has no null, but a plan has a placeholder for it.
        return "{null}" if value.value is None else tomlkit.value(value.text.lower())
    return value
