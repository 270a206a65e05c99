"""What a server sees of each overlap, and that one which did not take effect is not counted."""

import asyncio
from collections import Counter
from contextlib import nullcontext

import uvloop

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Overlap
from tenantbleed.plan.loading import load_plan
from tests.support.auth_service import AuthService, write_auth_plan
from tests.support.notes_service import on_thread
from tests.support.performing import duet, session_for
from tests.support.raw_http import CHUNKED, Rig, chunk, ok, read_head, until

SEARCH = 'request = "POST /search"\njson = { q = "{query}" }'


class Server:
    """Logs each request's head, body and answer, by tenant: A or B."""

    def __init__(self, lock=None):
        self.log, self._lock = [], lock or nullcontext()

    async def __call__(self, reader, writer):
        while head := (await read_head(reader)).lower():
            who = "A" if b"t000000\r\n" in head else "B"
            length = int(head.partition(b"content-length:")[2].partition(b"\r")[0] or 0)
            async with self._lock:
                self.log.append(f"{who} head")
                await self.serve(who, reader.readexactly(length), writer)
                self.log.append(f"{who} answer")

    async def serve(self, who, body, writer):
        await body
        self.log.append(f"{who} body")
        await self.answer(who, writer)

    async def answer(self, who, writer):
        writer.write(ok(b"[]"))


def perform(directory, server, *timings, op="search"):
    steps = [Step(n % 2, op, "nothing", overlap=1, timing=timing) for n, timing in enumerate(timings)]

    async def main():
        async with Rig() as rig:
            url = f"http://127.0.0.1:{await rig.serve(server)}"
            async with session_for(directory, url, search=SEARCH) as session:
                return await EpisodeRun(session, duet(*steps), 1, Mode.SWEEP).run()

    return uvloop.run(main())


def test_a_hold_runs_one_request_whole_inside_the_other(tmp_path):
    history = perform(tmp_path, server := Server(), "held", "whole")
    assert server.log == ["A head", "B head", "B body", "B answer", "A body", "A answer"]
    assert history.overlaps == [Overlap("hold")]


def test_a_hold_on_a_server_that_takes_one_request_at_a_time_ends_and_says_so(tmp_path):
    history = perform(tmp_path, Server(asyncio.Lock()), "held", "whole")
    assert [event.outcome for event in history.events] == ["ok", "ok"]
    assert "would not answer another request" in history.overlaps[0].miss


def test_a_hold_that_is_answered_early_is_not_counted(tmp_path):
    class Hasty(Server):
        async def serve(self, who, body, writer):
            writer.write(ok(b"[]"))
            await body

    assert "before the last byte" in perform(tmp_path, Hasty(), "held", "whole").overlaps[0].miss


def test_a_request_with_no_body_cannot_be_held(tmp_path):
    assert "no body" in perform(tmp_path, Server(), "held", "whole", op="list").overlaps[0].miss


def test_volleys_and_bursts_have_every_request_in_flight_at_once(tmp_path):
    class Barrier(Server):
        async def answer(self, who, writer):
            await until(lambda: sum(entry.endswith("body") for entry in self.log) == width)
            writer.write(ok(b"[]"))

    for name, width in [("volley", 2), ("burst", 8)]:
        history = perform(tmp_path, Barrier(), *["released"] * width)
        assert [event.outcome for event in history.events] == ["ok"] * width
        assert history.overlaps == [Overlap(name)]


def test_midstream_sends_the_second_request_during_the_first_response(tmp_path):
    class Streaming(Server):
        async def answer(self, who, writer):
            writer.write(CHUNKED + chunk(b"["))
            await until(lambda: who == "B" or "B answer" in self.log)
            writer.write(chunk(b"]") + chunk(b""))

    history = perform(tmp_path, server := Streaming(), "leading", "whole")
    assert server.log == ["A head", "A body", "B head", "B body", "B answer", "A answer"]
    assert history.overlaps == [Overlap("midstream")]
    assert "was whole before" in perform(tmp_path, Server(), "leading", "whole").overlaps[0].miss


def test_a_throttled_overlap_is_repeated_whole(tmp_path):
    class Throttling(Server):
        async def answer(self, who, writer):
            first = who == "B" and "B answer" not in self.log
            writer.write(b"HTTP/1.1 429 Wait\r\nContent-Length: 0\r\n\r\n" if first else ok(b"[]"))

    history = perform(tmp_path, Throttling(), "held", "whole")
    assert [(event.step, event.code) for event in history.events] == [
        (1, 429),
        (0, 200),
        (1, 200),
        (0, 200),
    ]


def test_a_burst_in_which_one_callers_login_has_expired_is_repeated_with_a_new_one(tmp_path):
    steps = [Step(n % 2, "search", "nothing", overlap=1, timing="released") for n in range(8)]

    async def main(service):
        plan = load_plan(write_auth_plan(tmp_path, service.url), {})
        async with open_session(plan) as session:
            await EpisodeRun(session, duet(Step(0, "search", "nothing")), 1, Mode.LOAD).run()
            service.revoke()  # the second caller has yet to log in, so only the first is turned away
            history = await EpisodeRun(session, duet(*steps), 2, Mode.LOAD).run()
            return history, session.meter.ops["search"].errors

    with on_thread(AuthService()) as service:
        history, errors = uvloop.run(main(service))
    assert Counter(event.code for event in history.events) == {401: 4, 200: 12}
    assert errors == {}
