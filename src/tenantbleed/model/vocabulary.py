"""The small closed sets of words that every package shares."""

from typing import Literal, get_args

Boundary = Literal["tenant", "user", "session"]
Surface = Literal["output", "memory", "search", "cache", "spans", "events"]
Scope = Literal["user", "session"]
Severity = Literal["critical", "high", "medium", "low"]
Verdict = Literal["PASS", "FAIL", "INCONCLUSIVE", "ERROR", "SKIPPED"]
# An "unknown" step was aborted or timed out, so it may have happened.
Outcome = Literal["ok", "refused", "throttled", "failed", "unknown"]

BOUNDARIES: tuple[Boundary, ...] = get_args(Boundary)
SURFACES: tuple[Surface, ...] = get_args(Surface)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

# A marker that reaches another episode is reported under one of these scenarios, whatever was running.
BETWEEN_EPISODES, BETWEEN_LOOKALIKES = "context-bleed", "lookalike-ids"

BEYOND_BUDGET = "it is beyond its budget"  # why a step was left out, which waives its obligation
