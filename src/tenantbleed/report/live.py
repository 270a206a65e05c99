"""A run's progress on standard error: redrawn in place on a terminal, plain lines anywhere else."""

import os
import sys
from math import ceil
from typing import TextIO

from tenantbleed.model.findings import split_fingerprint
from tenantbleed.model.run_state import RunPhase, RunState
from tenantbleed.model.tally import FindingTally
from tenantbleed.report.outlet import Outlet
from tenantbleed.report.words import counted, duration, milliseconds
from tenantbleed.scenarios.catalogue import KINDS

# The gap between plain lines is a tenth of the run's age, within these bounds, so a long run's log is short.
_SHORTEST_GAP = 5.0
_LONGEST_GAP = 300.0
_MOST_ANNOUNCED = 50
_RATE_SLICES = 6  # workers report in batches, so the rate of one slice jumps about


class LiveView:
    def __init__(self, file: TextIO | None = None) -> None:
        """`file` is standard error unless given."""
        outlet = Outlet(file or sys.stderr)
        self._announced: set[tuple[str, bool]] = set()
        self._warned: set[str] = set()
        self._display: _Lines | _Redrawn = _Lines(outlet)
        if outlet.isatty() and os.environ.get("TERM") not in ("dumb", "unknown"):
            self._display = _Redrawn(outlet)

    def update(self, state: RunState) -> None:
        for warning in (*state.brief.warnings, *state.warnings):
            if warning not in self._warned:
                self._warned.add(warning)
                self._display.announce(f"warning: {warning}", "INCONCLUSIVE")
        self._announce(state)
        self._display.show(state)

    def close(self, state: RunState) -> None:
        self.update(state)
        if isinstance(self._display, _Redrawn):
            self._display.close()

    def _announce(self, state: RunState) -> None:
        for fingerprint, finding in state.tally.findings.items():
            # A known finding is announced again if it spreads to an operation that is not accepted.
            known = state.brief.accepts(fingerprint, finding.ops)
            if (fingerprint, known) in self._announced:
                continue
            self._announced.add((fingerprint, known))
            severity = KINDS[split_fingerprint(fingerprint).code].severity
            label = f"known, {severity}" if known else severity
            if len(self._announced) <= _MOST_ANNOUNCED:
                self._display.announce(f"found {fingerprint} ({label}){_sighting(finding)}", severity)
            elif len(self._announced) == _MOST_ANNOUNCED + 1:
                self._display.announce("found more: the report will list them all", severity)


class _Lines:
    def __init__(self, outlet: Outlet) -> None:
        self._outlet = outlet
        self._phase: RunPhase | None = None
        self._due = 0.0

    def announce(self, text: str, severity: str) -> None:
        self._outlet.line(text)

    def show(self, state: RunState) -> None:
        if state.phase != self._phase or state.elapsed >= self._due:
            self._phase = state.phase
            self._due = state.elapsed + min(max(state.elapsed / 10, _SHORTEST_GAP), _LONGEST_GAP)
            figures = ", ".join([*_speed(state), *(text for text, _ in _counts(state))])
            self._outlet.line(
                f"[{duration(state.elapsed)}] {_progress(state)[0]}{_time_left(state)}; {figures}"
            )


class _Redrawn:
    """Imports rich itself, which a run in CI need not wait for."""

    def __init__(self, outlet: Outlet) -> None:
        from rich.console import Console
        from rich.live import Live

        self._outlet = outlet
        self._console = Console(file=outlet, force_terminal=True, markup=False, highlight=False, emoji=False)  # type: ignore[arg-type]
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)

    def announce(self, text: str, severity: str) -> None:
        from tenantbleed.report.screen import STYLES

        self._console.print(self._outlet.printable(text), style=STYLES[severity], soft_wrap=True)

    def show(self, state: RunState) -> None:
        from rich.text import Text

        if state.phase == "done":  # The results print next, and `close` may first wait for a last scrape.
            self._live.stop()
            return
        if not self._live.is_started:
            self._live.start()
            self._console.show_cursor()  # A killed run would leave the cursor hidden.
        words, share = _progress(state)
        bar = "" if share is None else f"[{'#' * int(share * 20):-<20}] "
        rows = [
            Text.assemble(
                (f"{duration(state.elapsed)}  ", "dim"), (bar, "cyan"), (words, "bold"), _time_left(state)
            ),
            Text("  ").join(Text(text, style) for text, style in _counts(state)),
            Text("  ".join(_speed(state))),
        ]
        self._live.update(Text("\n").join(rows), refresh=True)

    def close(self) -> None:
        self._live.stop()


def _sighting(finding: FindingTally) -> str:
    where = f" on {', '.join(finding.surfaces)}" if finding.surfaces else ""
    return f"{where} after {duration(finding.first_seen)}"


def _progress(state: RunState) -> tuple[str, float | None]:
    """The phase in words, and how much of it is done where that is known."""
    episodes = state.tally.episodes
    seconds, most = state.brief.settings.get("duration"), state.brief.settings.get("episodes")
    goals: list[tuple[float, str]] = []
    if state.phase == "sweep" and (sweep := state.brief.sweep_episodes):
        most = min(most or sweep, sweep)
    if state.phase in ("sweep", "load") and most:
        goals.append((episodes / most, f"{episodes:,} of {counted(most, 'episode')}"))
    if state.phase == "load" and seconds:
        goals.append((state.load_seconds / seconds, f"{duration(state.load_seconds)} of {duration(seconds)}"))
    if not goals:
        return f"{state.phase}: {counted(episodes, 'episode')}", None
    share, words = max(goals)  # the nearest limit ends the phase
    return f"{state.phase}: {words}", min(share, 1.0)


def _time_left(state: RunState) -> str:
    seconds = state.seconds_left
    if seconds is None:
        return ""
    return f", about {f'{ceil(seconds)} s' if seconds < 120 else duration(round(seconds, -1))} left"


def _speed(state: RunState) -> list[str]:
    recent = [moment for moment in state.timeline[-_RATE_SLICES:] if moment.phase == state.phase]
    seconds = sum(moment.seconds for moment in recent)
    if seconds <= 0 or state.phase not in ("sweep", "standing", "load"):
        return []
    rate, last = f"{sum(moment.requests for moment in recent) / seconds:,.0f} requests/s", recent[-1]
    if not last.p99_ms:  # nothing was answered
        return [rate]
    return [rate, f"p50 {milliseconds(last.p50_ms)}", f"p99 {milliseconds(last.p99_ms)}"]


def _counts(state: RunState) -> list[tuple[str, str]]:
    """Each total, with its style on a terminal."""
    tally = state.tally
    errors, leaks = tally.errors, tally.leaks
    counts = [
        (counted(tally.requests, "request"), ""),
        (counted(errors, "error"), "yellow" if errors else ""),
        (counted(leaks, "leak"), "bold red" if leaks else ""),
    ]
    if tally.dropped:
        counts.append((f"{tally.dropped:,} dropped", "yellow"))
    if state.workers_lost:
        counts.append((f"{counted(state.workers_lost, 'worker')} lost", "yellow"))
    return counts
