"""The run directory: the saved state, the replay files, and the reports made from them."""

import fcntl
import os
import shutil
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec

from tenantbleed.engine.journal import Journal, open_journal
from tenantbleed.model.errors import UsageError
from tenantbleed.model.recovery import AttemptNote, Entry
from tenantbleed.model.report import Report
from tenantbleed.model.run_state import STATE_FORMAT, RunState
from tenantbleed.model.secrets import mask
from tenantbleed.plan.schema import Plan
from tenantbleed.plan.textfile import read_text
from tenantbleed.report.building import build_report, replay_path, script_path
from tenantbleed.report.files import decode_stored, write_atomically

STATE = "state.json"
JOURNAL = "run.journal"
MOST_STATE_BYTES = 256 * 1024 * 1024

_ATTEMPTS = "attempts.json"  # of a run that had no journal
_RESERVE, _RESERVE_BYTES = ".reserve", 2 * 1024 * 1024
_RESULTS = (STATE, "report.json", "report.html", "junit.xml", "report.sarif", "replays")


class RunDirectory:
    """Locked while it is open, so that two commands never work on one run."""

    def __init__(self, path: Path, *, new: bool) -> None:
        self.path, self._closing = path, ExitStack()
        try:
            if new:
                path.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise UsageError(f"{path}: cannot use it as a run directory ({error.strerror})") from None
        try:
            self._claim(new)
        except UsageError:
            os.close(self._lock)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()
        os.close(self._lock)

    def save(self, state: RunState) -> None:
        write_atomically(self.path / STATE, msgspec.json.encode(state, enc_hook=str))

    def keep_reserve(self) -> None:
        """Set room aside, so that a run whose disk fills can still write its findings and reports."""
        try:
            size = min(_RESERVE_BYTES, shutil.disk_usage(self.path).free * 2 // 3)
            (self.path / _RESERVE).write_bytes(os.urandom(size))  # zeros might be compressed
        except OSError:
            self.release_reserve()

    def release_reserve(self) -> None:
        with suppress(OSError):
            (self.path / _RESERVE).unlink()

    @cached_property
    def journal(self) -> Journal:
        """What may have been written since the state was saved. Raises UsageError if it cannot be made."""
        self.drop_journal()  # that of a run that never started
        return self._closing.enter_context(open_journal(self.path / JOURNAL, new=True))

    def drop_journal(self) -> None:
        """Once the saved state says all that it did."""
        for name in (JOURNAL, _ATTEMPTS):
            (self.path / name).unlink(missing_ok=True)

    def load(self) -> RunState:
        state = self._read_state()
        if (self.path / JOURNAL).exists():
            with open_journal(self.path / JOURNAL, new=False) as journal:
                state.recovery.take_in(journal.read(Entry))
        with suppress(OSError, msgspec.DecodeError, RecursionError):
            state.recovery.attempts = msgspec.json.decode(
                (self.path / _ATTEMPTS).read_bytes(), type=list[AttemptNote]
            )
        return state

    def _read_state(self) -> RunState:
        path = self.path / STATE
        if not path.exists():
            raise UsageError(f"{self.path} is not a run directory: it has no {STATE}")
        text = read_text(path, MOST_STATE_BYTES)
        return decode_stored(
            text, RunState, STATE_FORMAT, path, "a run's state", "Name a directory that `run` wrote."
        )

    def write_replay(self, state: RunState, fingerprint: str) -> None:
        from tenantbleed.replay.files import write_replay

        path = self.path / replay_path(fingerprint)
        path.parent.mkdir(exist_ok=True)
        write_replay(path, state.replays[fingerprint])

    def write_scripts(self, state: RunState, plan: Plan) -> None:
        from tenantbleed.report.curl import Unscriptable, curl_commands, curl_script

        for fingerprint, replay in state.replays.items():
            finding = state.tally.findings.get(fingerprint)
            try:
                script = curl_script(replay, plan, finding.examples if finding else ())
                write_atomically(self.path / script_path(fingerprint), script.encode())
            except Unscriptable as why:
                state.unscripted[fingerprint] = mask(str(why), plan.secrets)
                state.commands[fingerprint] = [
                    mask(line, plan.secrets) for line in curl_commands(replay, plan)
                ]
        if state.unscripted:
            self.save(state)

    def make_room(self) -> None:
        """Removes the replay files, which `tenantbleed report` can write again from the state."""
        shutil.rmtree(self.path / "replays", ignore_errors=True)

    def report(self, state: RunState) -> Report:
        scripted = {name for name in state.replays if (self.path / script_path(name)).exists()}
        return build_report(state, scripted)

    def publish(self, state: RunState, plan_path: Path | None = None) -> Report:
        from tenantbleed.report.writing import write_reports

        self.release_reserve()
        report = self.report(state)
        write_reports(report, self.path, plan_path)  # first, in case there is room for nothing else
        for fingerprint in state.replays:
            self.write_replay(state, fingerprint)
        return report

    def _claim(self, new: bool) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"{self.path} is in use by a run that is still going") from None
        except OSError:
            pass  # some network file systems have no locks
        if new and any((self.path / name).exists() for name in _RESULTS):
            raise UsageError(
                f"{self.path} already holds a run: give --out another directory, or move that one"
            )
