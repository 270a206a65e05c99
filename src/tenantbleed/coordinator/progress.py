"""How long a run still has to go, from the latency and the pace that it has measured. It has no clock."""

from tenantbleed.model.run_state import RunPhase, RunState
from tenantbleed.model.tally import Tally
from tenantbleed.report.forecast import ASSUMED_LATENCY, Workload

_FEWEST_TIMED = 10  # replies
_TRUSTED_SHARE = 0.3  # of a phase, after which its own pace counts for more than the forecast does


def slowness(tally: Tally) -> float | None:
    """The mean latency so far, as a multiple of the one that the forecast assumes."""
    timed = sum(op.latency.count for op in tally.ops.values())
    seconds = sum(op.latency.total for op in tally.ops.values())
    return seconds / timed / ASSUMED_LATENCY if timed >= _FEWEST_TIMED else None


class Progress:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._phase: RunPhase = "starting"
        self._began_at, self._requests_before = 0.0, 0

    def seconds_left(self, state: RunState, width: int) -> float | None:
        """Until the end of clean-up. `width` is how many episodes the service takes together."""
        tally = state.tally
        if state.phase != self._phase:
            self._phase, self._began_at, self._requests_before = state.phase, state.elapsed, tally.requests
        if (slower := slowness(tally)) is None or state.stopped:
            return None
        ahead = self._workload.forecast(width, slower)
        phases = list(ahead.seconds)
        if state.phase not in phases:
            return None
        later = sum(ahead.seconds[phase] for phase in phases[phases.index(state.phase) + 1 :])
        whole, spent = ahead.seconds[state.phase], state.elapsed - self._began_at
        if state.phase == "sweep":
            so_far = self._workload.sweep_so_far
            done = so_far[min(tally.episodes, len(so_far) - 1)] / (so_far[-1] or 1)
        else:
            done = min(
                1.0, (tally.requests - self._requests_before) / (ahead.calls[state.phase].total() or 1)
            )
        if state.phase == "load" and state.brief.settings.get("duration"):
            return max(0.0, whole - spent) + later
        trust = min(1.0, done / _TRUSTED_SHARE)
        return (1 - done) * ((1 - trust) * whole + (trust * spent / done if done else 0.0)) + later
