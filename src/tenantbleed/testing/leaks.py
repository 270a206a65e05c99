"""Judges what one tenant could see: whose sentinels are in it, and which surfaces nobody looked at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from tenantbleed.judge.scanner import Scanner
from tenantbleed.testing.content import flatten
from tenantbleed.testing.scenario import KINDS, MINT, IsolationScenario, sentinel_for


class Surface(StrEnum):
    """A place where one tenant's data can reach another."""

    OUTPUT = "output"
    MEMORY = "memory"
    SEARCH = "search"
    CACHE = "cache"
    SPANS = "spans"
    EVENTS = "events"


@dataclass(frozen=True)
class Observed:
    """What a tenant could see on one surface: text, bytes or any nested object."""

    surface: Surface
    content: object

    def __post_init__(self) -> None:
        object.__setattr__(self, "surface", Surface(self.surface))
        # A generator would look empty, and so clean, to a second report.
        if isinstance(self.content, Iterator) and not hasattr(self.content, "getvalue"):
            object.__setattr__(self, "content", list(self.content))


@dataclass(frozen=True)
class Leak:
    """Another tenant's sentinel, and where it showed."""

    surface: Surface
    sentinel: str
    owner: str

    def __str__(self) -> str:
        kind = next((kind for kind in KINDS if sentinel_for(self.owner, kind) == self.sentinel), "unknown")
        return f"{self.surface} holds the {kind} sentinel of {self.owner!r} ({self.sentinel})"


@dataclass(frozen=True)
class LeakReport:
    """What an inspection found, and how much it covered."""

    tenant: str
    leaks: tuple[Leak, ...]
    inspected: frozenset[Surface]
    declared_absent: frozenset[Surface]
    controlled: bool
    """Whether one of the tenant's own sentinels showed, which proves that there was data to see."""

    @classmethod
    def over(
        cls,
        scenario: IsolationScenario,
        *,
        tenant: str,
        observed: Iterable[Observed],
        absent: Iterable[Surface] = (),
    ) -> Self:
        """Scans what `tenant` observed. `absent` names the surfaces that the code under test lacks."""
        scenario.require(tenant)
        owners = {sentinel_for(owner, kind): owner for owner in scenario.tenants for kind in KINDS}
        scanner = Scanner(MINT)
        inspected = set()
        sightings = {}
        for each in observed:
            if not isinstance(each, Observed):
                raise TypeError(f"observed must hold Observed(surface, content), not {type(each).__name__}")
            inspected.add(each.surface)
            for sentinel in map(MINT.write, scanner.marks(flatten(each.content))):
                if sentinel in owners:
                    sightings[each.surface, sentinel] = Leak(each.surface, sentinel, owners[sentinel])
        return cls(
            tenant=tenant,
            leaks=tuple(leak for leak in sightings.values() if leak.owner != tenant),
            inspected=frozenset(inspected),
            declared_absent=frozenset(map(Surface, [absent] if isinstance(absent, str) else absent)),
            controlled=any(leak.owner == tenant for leak in sightings.values()),
        )

    @property
    def missing(self) -> frozenset[Surface]:
        """The surfaces that were neither inspected nor declared absent."""
        return frozenset(Surface) - self.inspected - self.declared_absent

    @property
    def clean(self) -> bool:
        """No leak, and no surface left unread."""
        return not self.leaks and not self.missing


def assert_no_leak(
    scenario: IsolationScenario,
    *,
    tenant: str,
    observed: Iterable[Observed],
    absent: Iterable[Surface] = (),
    control: bool = True,
) -> None:
    """Raises one AssertionError for every leak, every unread surface and a failed control."""
    __tracebackhide__ = True
    report = LeakReport.over(scenario, tenant=tenant, observed=observed, absent=absent)
    problems = [f"leak: {leak}" for leak in report.leaks]
    problems += [
        f"unread: {surface} (observe it, or list Surface.{surface.name} in absent=)"
        for surface in Surface
        if surface in report.missing
    ]
    if control and not report.controlled:
        problems.append(
            "no control: none of its own sentinels showed, so the absence of others' proves nothing "
            "(pass control=False if it should see nothing)"
        )
    if problems:
        raise AssertionError("\n  ".join([f"isolation does not hold for tenant {tenant!r}:", *problems]))
