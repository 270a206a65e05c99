"""The routes that a run's coverage is counted against: the plan's, and those of its OpenAPI file."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tenantbleed.model.brief import OutOfScope, RouteBrief
from tenantbleed.model.op_names import kind_of, table_of
from tenantbleed.model.secrets import mask
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.openapi.routes import routes_in
from tenantbleed.plan.protocols.mcp import route_of
from tenantbleed.plan.schema import Plan, RequestSpec, Untested

_Shape = tuple[str, ...]  # a method, then the segments of a path, with every parameter spelt "{}"

_PARAMETER = re.compile(r"\{[^{}]*\}")
_ORIGIN = re.compile(r"^https?://[^/?#]*", re.IGNORECASE)
_UNPLANNED = "no operation sends it: add one under [resources.NAME.ops], or list it in target.public"
_HOOKS = ("reset", "flush", "reingest", "revoke")
_SUPPORTING = "only a hook, a login or set-up sends it, and those are never probed: list it in target.public"


def routes_by_op(plan: Plan) -> dict[str, list[str]]:
    """Logins, set-up and teardown are here too, under the labels that their findings have."""
    requests: dict[str, Sequence[RequestSpec | None]] = {name: (op, op.poll) for name, op in plan.ops.items()}
    lists = {f"setup.{level}": steps for level, steps in plan.setup.items()}
    lists |= {f"teardown.{level}": steps for level, steps in plan.teardown.items()}
    if plan.auth:
        requests["auth"], lists["auth.before"] = [plan.auth], plan.auth.before
    requests |= {f"{name}[{n}]": [step] for name, steps in lists.items() for n, step in enumerate(steps)}
    # A role such as `member` would be blanked out of /members, which then matched no route of the file.
    secrets = set(plan.secrets) - {account.secrets.get("role") for account in plan.identities.accounts}
    routes = {
        name: [mask(route_of(each), secrets) for each in sent if each and each.request]
        for name, sent in requests.items()
    }
    return {name: sent for name, sent in routes.items() if sent}


def routes_to_cover(abilities: Abilities) -> list[RouteBrief]:
    plan, target = abilities.plan, abilities.plan.target
    described = routes_in(Path(target.openapi)) if target.openapi else []
    routes = []
    url = mask(target.url, plan.secrets)
    # An endpoint that only carries GraphQL fields or MCP tools is no route: those are.
    carriers = {"": [op.request for op in plan.ops.values() if route_of(op) != op.request.strip()]}
    carrier_keys = {route.key for route in list_routes(carriers, described, (), url) if route.ops}
    for route in list_routes(routes_by_op(plan), described, target.public, url, plan.untested):
        if route.key in carrier_keys and not route.ops:
            continue
        ops = [abilities.ops[op] for op in route.ops if op in abilities.ops and not _is_hook(op, plan)]
        if route.ops and not ops:
            route.reason = _SUPPORTING
        elif ops and not any(op.enforced for op in ops):
            table = table_of(ops[0].name)
            route.reason = (
                f"it sends no filter for a boundary in target.filtered: add one to [{table}]"
                if any(op.unscoped for op in ops)
                else f"it promises nothing: set `isolates` for [{table}], or list it in target.public"
            )
        # What only supports the test is no part of the service's surface, unless its own file says so.
        if ops or route.described or route.public or not route.ops:
            routes.append(route)
    return routes


def _is_hook(op: str, plan: Plan) -> bool:
    return kind_of(op) in _HOOKS and not plan.ops[op].changes


def list_routes(
    planned: Mapping[str, Sequence[str]],
    described: Sequence[str],
    public: Sequence[str],
    url: str,
    untested: Untested | None = None,
) -> list[RouteBrief]:
    """The plan's routes, given by operation, then those of [untested], the OpenAPI file and target.public."""
    index = _RouteIndex(described, url, [route for routes in planned.values() for route in routes])
    listed: dict[_Shape, RouteBrief] = {}
    for op, routes in planned.items():
        for route in routes:
            shape, name = index.find(route)
            entry = listed.setdefault(shape, RouteBrief(name))
            entry.ops += [] if op in entry.ops else [op]
    left_out = untested or Untested()
    tables: dict[OutOfScope, dict[str, str]] = {
        "": left_out.failed,
        "withheld": left_out.withheld,
        "forbidden": left_out.forbidden,
    }
    for scope, reasons in tables.items():
        for route, reason in reasons.items():
            listed.setdefault(index.listed(route), RouteBrief(route, reason=reason, out_of_scope=scope))
    for shape, route in index.described.items():
        listed.setdefault(shape, RouteBrief(route, reason=_UNPLANNED))
    for route in public:
        listed.setdefault(index.listed(route), RouteBrief(route)).public = True
    for shape, entry in listed.items():
        entry.key, entry.described = f"{shape[0]} /{'/'.join(shape[1:])}", shape in index.described
    return list(listed.values())


def _shape(route: str, base: _Shape = ()) -> _Shape:
    method, _, location = route.strip().partition(" ")
    path, absolute = _ORIGIN.subn("", location.strip())
    segments = _PARAMETER.sub("{}", path).partition("?")[0].split("/")
    return (method.upper(), *(() if absolute else base), *filter(None, segments))


class _RouteIndex:
    """Finds a plan's route in an OpenAPI file, whose paths may leave out a base path such as /api/v1."""

    def __init__(self, described: Sequence[str], url: str, planned: Iterable[str]) -> None:
        self.described = {_shape(route): route for route in described}
        self._url_path = _shape(f"GET {url}")[1:]
        self._by_length: dict[tuple[str, int], list[_Shape]] = {}
        # The most literal comes first, as a router tries /pages/recent before /pages/{id}.
        for shape in sorted(self.described, key=lambda shape: [part == "{}" for part in shape]):
            self._by_length.setdefault((shape[0], len(shape)), []).append(shape)
        # The base path is the one that makes the most of the plan's routes match.
        votes = Counter(
            shape[1:end]
            for shape in {_shape(route, self._url_path) for route in planned}
            for end in range(1, len(shape) + 1)
            if self._match((shape[0], *shape[end:]))
        )
        self._base = max(sorted(votes, key=len), key=votes.__getitem__, default=self._url_path)

    def find(self, route: str) -> tuple[_Shape, str]:
        """What tells the route from others, and its name in reports."""
        shape, end = _shape(route, self._url_path), 1 + len(self._base)
        relative = (shape[0], *shape[end:]) if shape[1:end] == self._base else shape
        if match := self._match(relative):
            return match, route if match == relative else self.described[match]
        # With no file to say otherwise, a query may be what tells two routes apart.
        query = _PARAMETER.sub("{}", route).partition("?")[2]
        return (*relative, f"?{query}") if query else relative, route

    def listed(self, route: str) -> _Shape:
        """It may be spelt as the file or as an operation has it, and never stands for a wider route."""
        shape, name = self.find(route)
        return _shape(route) if _shape(route) in self.described or name != route else shape

    def _match(self, shape: _Shape) -> _Shape | None:
        """A plan may spell out a parameter, as in /collections/notes for /collections/{name}."""
        if shape in self.described:
            return shape
        for template in self._by_length.get((shape[0], len(shape)), ()):
            anchored = len(template) > 1 and template[1] != "{}"  # or /{owner}/{repo} would match anything
            if anchored and all(part in (own, "{}") for part, own in zip(template, shape, strict=True)):
                return template
        return None
