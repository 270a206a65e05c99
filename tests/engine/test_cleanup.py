"""Clean-up removes all that a run wrote and nothing else, and owns up to what it could not."""

import pytest
import uvloop
from msgspec.structs import replace

from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.model.episodes import Principal, Step
from tenantbleed.model.recovery import Leftover
from tenantbleed.replay.episodes import FreshEpisodes
from tenantbleed.scenarios.verdict import judge
from tests.support.notes_service import Notes, on_thread
from tests.support.performing import duet, session_for

STORE, REMOVE = Step(0, "write", "store", 0, carries=0), Step(0, "delete", "remove", 0)


class Bent(Notes):
    """`bend(method, caller, answer)` may change any answer after its request has taken effect."""

    def __init__(self):
        super().__init__()
        self.bend = lambda method, caller, answer: answer
        self.forbidden = ()
        self.trusting = False

    def _route(self, request, caller, text):
        if request.method in self.forbidden:
            return {}, 403
        return self.bend(request.method, caller, super()._route(request, caller, text))

    def _one(self, method, number, caller, text):
        if self.trusting and method == "PUT":
            caller = self.notes[number][0]
        return super()._one(method, number, caller, text)


@pytest.fixture(scope="module")
def served():
    with on_thread(Bent()) as service:
        yield service


@pytest.fixture
def service(served):
    url = served.url
    served.__init__()
    served.url = url
    return served


@pytest.fixture
def act(tmp_path, service):
    def act(episode, leftover=None, *, serial=1, alone=False, **parts):
        """Cleans up the leftover; with none, runs the episode and gives its judgement and leftover."""

        async def main():
            async with session_for(tmp_path, service.url, **parts) as session:
                if leftover:
                    return next(iter(await clean_up(session, [leftover], alone=alone)), None)
                run = EpisodeRun(session, episode, serial, Mode.SWEEP)
                return judge(session.abilities, await run.run()), run.leftover()

        return uvloop.run(main())

    return act


def test_an_episode_that_ends_well_leaves_nothing(act, service):
    assert act(duet(STORE, REMOVE))[1] is None
    assert service.seen and not service.notes


def test_a_write_that_failed_after_it_took_effect_is_found_and_removed(act, service):
    service.bend = lambda method, caller, answer: ({}, 500) if method == "POST" else answer
    _, leftover = act(episode := duet(STORE, REMOVE))
    assert len(service.notes) == 1
    assert act(episode, leftover) is None
    assert not service.notes


def test_a_lost_write_is_removed_though_another_tenant_deleted_the_same_number(act, service):
    service.bend = lambda method, caller, answer: ({}, 500) if method == "POST" else answer
    _, leftover = act(episode := duet(STORE, REMOVE))
    assert act(episode, replace(leftover, deleted=[("", 1)])) is None
    assert not service.notes


@pytest.mark.parametrize(("alone", "kept"), [(False, {1, 3, 4}), (True, {3, 4})])
def test_after_a_crash_only_the_runs_own_records_go(act, service, alone, kept):
    episode = duet(STORE)
    act(episode, serial=2)
    act(episode, serial=1)
    act(episode, serial=1, key="an older run")
    service.add(service.notes[1][0], "a customer's note")
    assert act(episode, Leftover.of(episode, 1), alone=alone) is None
    assert set(service.notes) == kept


def test_a_record_that_may_not_be_deleted_is_reported_until_it_can_be(act, service):
    service.forbidden = ["DELETE"]
    _, leftover = act(episode := duet(STORE, REMOVE))
    assert act(episode, leftover).ids == {0: 1}
    service.forbidden = []
    assert act(episode, leftover) is None
    assert not service.notes


@pytest.mark.parametrize("missing", [["delete"], ["list", "search"]])
def test_a_record_that_the_plan_cannot_reach_is_reported(act, service, missing):
    act(episode := duet(STORE))
    assert act(episode, Leftover.of(episode, 1), **dict.fromkeys(missing)).fixtures == [0]


def test_an_id_from_a_reply_meant_for_someone_else_is_never_deleted(act, service):
    act(duet(Step(1, "write", "store", 1, carries=1)), serial=2)
    theirs = {"note": {"id": 1, "body": service.notes[1][1]}}
    service.bend = lambda method, caller, answer: (theirs, 201) if method == "POST" else answer
    _, leftover = act(episode := duet(STORE, REMOVE))
    assert act(episode, leftover) is None
    assert [path for method, path, _ in service.seen if method == "DELETE"] == ["/notes/2"]


@pytest.mark.parametrize("trusting", [False, True])
def test_a_record_that_a_neighbour_overwrote_is_seen_in_a_list_and_still_removed(act, service, trusting):
    service.trusting = trusting
    episode = duet(
        STORE,
        Step(0, "list", "find", 0),
        Step(1, "list", "nothing"),
        Step(1, "update", "tamper", 0),
        Step(0, "list", "keep", 0),
        REMOVE,
    )
    judgement, _ = act(episode)
    assert [violation.code for violation in judgement.violations] == ["tenant-mutation"] * trusting
    # The owner never updates, so a refusal shows nothing.
    assert judgement.verdict == ("FAIL" if trusting else "INCONCLUSIVE")
    assert not service.notes


def test_a_404_among_other_traffic_is_no_proof_that_a_record_is_gone(act, service):
    _, leftover = act(episode := duet(STORE))
    owner, text = service.notes[1]
    service.notes[1] = ("a stranger", text)  # as the owner sees it while identities are being swapped
    assert act(episode, leftover) == leftover
    service.notes[1] = (owner, text)
    assert act(episode, leftover) is None
    assert not service.notes


@pytest.mark.parametrize(("key", "kept"), [("key", 0), ("another run", 1)])
def test_an_overwritten_record_is_known_as_the_runs_from_any_episode(act, service, key, kept):
    service.trusting = True
    act(duet(STORE, Step(1, "update", "tamper", 0)), serial=2, key=key)
    act(duet(), replace(Leftover.of(duet(), 1), unheard=False), alone=True)
    assert len(service.notes) == kept


@pytest.mark.parametrize("same_attempt", [False, True])
def test_a_replay_removes_a_write_that_landed_with_a_recent_caller(tmp_path, service, same_attempt):
    def misfile(method, caller, answer):
        if method == "POST":
            service.notes[1] = (service.seen[0][2], service.notes[1][1])
        return answer

    async def main():
        async with session_for(tmp_path, service.url) as session:
            episodes = FreshEpisodes(session, 0, None)
            episodes.begin()
            await episodes.run(
                replace(duet(Step(0, "list", "nothing")), cast=(Principal(5, 0),) * 2), Mode.SWEEP
            )
            if not same_attempt:
                await episodes.clean_up()
                episodes.begin()
            await episodes.run(duet(STORE, REMOVE), Mode.SWEEP)
            assert service.notes
            await episodes.clean_up()

    service.bend = misfile
    uvloop.run(main())
    assert not service.notes


class DeletesByTopic(Notes):
    def _route(self, request, caller, text):
        if request.url.path != "/purge":
            return super()._route(request, caller, text)
        for row in self._search(request.query_params["title"], caller)["found"]:
            del self.notes[row["id"]]
        return {}, 200


def test_a_delete_that_goes_by_title_is_sent_with_each_records_own(tmp_path):
    async def main():
        delete = 'request = "DELETE /purge"\nparams = { title = "{title}" }'
        write = 'request = "POST /notes"\njson = { body = "{content}", title = "{title}" }\nid = "note.id"'
        async with session_for(tmp_path, service.url, write=write, delete=delete, search=None) as session:
            for serial in (1, 2):
                await EpisodeRun(session, duet(STORE), serial, Mode.SWEEP).run()
            assert len(service.notes) == 2
            return await clean_up(session, [Leftover.of(duet(STORE), n) for n in (1, 2)], alone=True)

    with on_thread(DeletesByTopic()) as service:
        assert (uvloop.run(main()), service.notes) == ([], {})
