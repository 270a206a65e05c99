"""What reports need to know of a run's plan and flags."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from tenantbleed.model.vocabulary import Boundary, Surface

# Why a route does not count against coverage: for safety, as these accounts may not use it, or by --resource.
OutOfScope = Literal["", "withheld", "forbidden", "unchosen"]


class ScenarioBrief(Struct, kw_only=True):
    """What a scenario must cover on this plan before it can pass."""

    id: str
    version: int
    skipped: str | None = None  # why
    asked_for: bool = False
    optional: bool = False  # set only in earlier releases' runs, where a lack of controls made it SKIPPED
    boundaries: list[Boundary] = []
    ops: list[str] = []
    interleavings: list[str] = []
    crossings: list[str] = []  # the keys of its obligations that have a slot
    untested: list[str] = []


class NearTwinBrief(Struct):
    """Two names in the accounts that are so alike that they may be one name, misspelt."""

    first: tuple[str, ...]  # a tenant, and a user if it is the users' names that are alike
    second: tuple[str, ...]
    words: str  # names both rows


class RouteBrief(Struct, omit_defaults=True):
    route: str
    key: str = ""  # the same in every run, however the plan spells the route
    described: bool = False  # whether target.openapi has it
    ops: list[str] = []  # those that send it
    public: bool = False
    reason: str = ""  # what the plan lacks for any probe of it
    out_of_scope: OutOfScope = ""


class Brief(Struct, kw_only=True):
    """What reports need of the plan and flags, without their secrets."""

    tool_version: str
    target: str
    environment: dict[str, str] = {}
    settings: dict[str, Any] = {}
    scenarios: list[ScenarioBrief] = []
    isolates: list[Boundary] = []
    filtered: list[Boundary] = []
    surfaces: dict[str, Surface] = {}  # by read operation
    absent: list[Surface] = []
    unmapped: list[Surface] = []
    sweep_episodes: int = 0
    pass_ratio: float = 0.8
    error_rate_limit: float | None = None
    latency_limits: dict[str, dict[str, float]] = {}
    known: dict[str, str] = {}  # reasons, by fingerprint
    known_ops: dict[str, list[str]] = {}  # by fingerprint, where the plan accepts only some operations
    notes: list[str] = []
    warnings: list[str] = []  # of the plan itself
    near_twins: list[NearTwinBrief] = []
    routes: dict[str, list[str]] = {}  # by operation; a poll's route follows its operation's
    listed_routes: list[RouteBrief] = []  # those that coverage is counted against
    routes_limit: float | None = None

    def unaccepted(self, fingerprint: str, ops: Iterable[str]) -> list[str]:
        """Those of a finding's operations that the plan does not list as known."""
        if fingerprint not in self.known:
            return sorted(ops)
        return sorted(set(ops) - set(self.known_ops[fingerprint])) if fingerprint in self.known_ops else []

    def accepts(self, fingerprint: str, ops: Iterable[str]) -> bool:
        return fingerprint in self.known and not self.unaccepted(fingerprint, ops)
