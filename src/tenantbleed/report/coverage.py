"""Routes as people think of them: by the kind of data that they serve, and by what would get them tested."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tenantbleed.model.obligations import UNSEEN_EFFECT
from tenantbleed.model.op_names import resource_of
from tenantbleed.model.report import RouteResult
from tenantbleed.report.words import counted

_NAMES_NO_DATA = re.compile(r"api|rest|v\d[\w.]*|.*\{.*", re.IGNORECASE)
_LARGEST_KIND = 60  # routes; a larger kind is split by the next word of its paths
_SMALLEST_PART = 5
_WORST_FIRST = ("leaked", "not tested", "held", "public")
_REMEDIES = {
    "unseen": "a neighbour's request was accepted: see by hand what it did, or add a read that shows that",
    "disposable": "if the accounts are for tests only, set `identities.disposable = true` and discover again",
    "withheld": "withheld for safety: give `discover` --allow for each that may be sent",
    "unsafe": "the plan has them, but a neighbour's change might reach another record: see each reason",
    "forbidden": "forbidden to these accounts: use accounts that may call them",
    "unchosen": "not chosen: leave out --resource",
    "unplanned": "add a request that works for its owner to the plan, or list them in target.public",
    "unproven": "the plan has them, but no probe proved anything: see each reason",
}


@dataclass(frozen=True)
class DataKind:
    name: str
    routes: list[RouteResult]  # the worst first

    def count(self, state: str) -> int:
        return sum(route.state == state for route in self.routes)

    @property
    def out_of_scope(self) -> int:
        return sum(bool(route.out_of_scope) for route in self.routes)

    @property
    def verdict(self) -> str:
        """Of its worst route, for a colour."""
        tones = dict(zip(_WORST_FIRST, ("FAIL", "INCONCLUSIVE", "PASS", "SKIPPED"), strict=True))
        return tones[self.routes[0].state]

    @property
    def summary(self) -> str:
        if not (private := len(self.routes) - self.count("public")):
            return counted(len(self.routes), "public route")
        leaked = f", {self.count('leaked'):,} leaked" if self.count("leaked") else ""
        outside = f" ({self.out_of_scope:,} out of scope)" if self.out_of_scope else ""
        return f"{self.count('held'):,} of {counted(private, 'route')} held{leaked}{outside}"


def by_kind_of_data(routes: Sequence[RouteResult]) -> list[DataKind]:
    """Kinds with a leak first, and then those with the most routes in scope untested."""
    paths = [_words(route) for route in routes]
    # A word that begins every path is the service's name or base path, as long as other words follow.
    while len({path[0] for path in paths}) == 1 and all(len(path) > 1 for path in paths):
        paths = [path[1:] for path in paths]
    sizes = Counter(path[:depth] for path in paths for depth in range(1, min(len(path), 2) + 1))
    kinds: dict[str, list[RouteResult]] = {}
    for route, path in sorted(
        zip(routes, paths, strict=True), key=lambda pair: _WORST_FIRST.index(pair[0].state)
    ):
        is_split = sizes[path[:1]] > _LARGEST_KIND and sizes[path[:2]] >= _SMALLEST_PART
        kinds.setdefault("/".join(path[: 2 if is_split else 1]), []).append(route)
    found = [DataKind(name, members) for name, members in kinds.items()]
    return sorted(
        found,
        key=lambda kind: (
            -kind.count("leaked"),
            kind.out_of_scope - kind.count("not tested"),
            -kind.count("held"),
        ),
    )


def _words(route: RouteResult) -> tuple[str, ...]:
    """A route with no path, such as a tool or a GraphQL field, goes by its resource."""
    location = re.sub(r"^https?://[^/]*", "", route.route.partition(" ")[2]).partition("?")[0]
    parts = location.split("/") if location.startswith("/") and " " not in location else []
    named = (re.sub(r"\(.*", "", part) for part in parts)
    words = tuple(word for word in named if word and not _NAMES_NO_DATA.fullmatch(word))
    return words or (next(filter(None, map(resource_of, route.ops)), "other"),)


def untested_by_remedy(routes: Sequence[RouteResult]) -> dict[str, list[RouteResult]]:
    groups: dict[str, list[RouteResult]] = {remedy: [] for remedy in _REMEDIES.values()}
    for route in routes:
        if route.state == "not tested":
            gap: str = route.out_of_scope or ("unproven" if route.ops else "unplanned")
            gap = "unseen" if route.reason.endswith(UNSEEN_EFFECT) else gap
            # A plan keeps only the words of a reason, and they name the key that would allow the route.
            keyed = "unsafe" if route.ops else "disposable" if "disposable" in route.reason else gap
            groups[_REMEDIES[keyed if gap == "withheld" else gap]].append(route)
    return {remedy: members for remedy, members in groups.items() if members}


def scope_notes(routes: Sequence[RouteResult]) -> list[str]:
    """What the share of tested routes leaves out."""
    outside = Counter(route.out_of_scope for route in routes if route.out_of_scope)
    counts = ", ".join(f"{count:,} {why}" for why, count in outside.items())
    notes = [f"Out of scope, and not counted in the share of routes tested: {counts}."] if outside else []
    if routes and not any(route.described for route in routes):
        notes.append("Only the routes that the plan names are counted, since it has no target.openapi.")
    return notes
