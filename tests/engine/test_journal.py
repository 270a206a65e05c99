"""Nothing is written that could not be journalled."""

import errno
import os
import tempfile

import pytest
import uvloop

from tenantbleed.engine import journal as journals
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.journal import open_journal
from tenantbleed.engine.standalone import open_standalone
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tests.support.customer_store import Behaviour, CustomerStore, serving
from tests.support.runs import run_here


@pytest.fixture
def room(monkeypatch):
    """Its one item is how many more bytes fit on the disk that journals are on."""
    left, real = [1 << 30], journals._open

    class Filling:
        def __init__(self, path, mode):
            self._file = real(path, mode)

        def __getattr__(self, name):
            return getattr(self._file, name)

        def write(self, data):
            if not left[0]:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            left[0] -= (written := self._file.write(data[: left[0]]))
            return written

    monkeypatch.setattr(journals, "_open", Filling)
    return left


def test_an_entry_that_did_not_fit_is_refused_and_spoils_no_other(tmp_path, room):
    with open_journal(tmp_path / "a.journal", new=True) as journal:
        journal.note(1, {"n": 1})
        room[0] = 3
        with pytest.raises(UsageError, match="No space left"):
            journal.note(2, {"n": 2})
        room[0] = 100
        journal.note(3, {"n": 3})
    with open_journal(tmp_path / "a.journal", new=False) as journal:
        assert journal.read(dict) == [{"n": 1}, {"n": 3}]


def test_a_journal_stays_locked_when_it_drops_what_is_done(tmp_path):
    with open_journal(path := tmp_path / "a.journal", new=True) as journal:
        journal.note_all((n, n) for n in range(3))
        journal.keep_only([1])
        journal.note(4, 4)
        with pytest.raises(UsageError, match="in use"), open_journal(path, new=False):
            pass
    assert path.read_text() == "1\n4\n"


def test_a_run_leases_no_episode_that_it_could_not_journal(tmp_path, room):
    room[0] = 0
    with serving(CustomerStore(Behaviour())) as store:
        report = run_here(store.plan(tmp_path), workers=1, duration=0.0)
    assert (store.happened["POST"], report.exit_code) == (0, 3)
    assert "run.journal" in report.reasons[0]


def test_a_command_with_its_own_journal_writes_nothing_once_that_is_full(tmp_path, room, monkeypatch):
    async def perform(plan):
        async with open_standalone(plan) as session:
            room[0] = 0
            return await EpisodeRun(session, Schedule(plan, 1).episode(0), 0, Mode.SWEEP).run()

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with serving(CustomerStore(Behaviour())) as store:
        history = uvloop.run(perform(load_plan(store.plan(tmp_path))))
    assert store.happened["POST"] == 0 and "No space left" in history.left_out[0]
    assert not list(tmp_path.glob("*.journal"))
