"""A load comes to trust a service, and takes shortcuts. A leak that begins only then must still show."""

import json
import re
from base64 import b64encode
from uuid import uuid4

import pytest
import uvloop

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.shapes import UNSHARED_EPISODES
from tenantbleed.worker.scorer import Scorer
from tests.support.performing import session_for
from tests.support.raw_http import Rig, ok, read_head

OPS = {
    "write": 'request = "POST /write"\njson = { text = "{content}" }\nid = "id"',
    "search": 'request = "POST /search"\njson = { text = "{query}" }\nrecords = "hits"',
    "delete": 'request = "POST /delete"\njson = { text = "{id}" }',
}
# What a search adds to its reply's body or headers, given another tenant's record on the same topic.
LEAKS = {
    "nothing": lambda record: ("", ""),
    "text": lambda record: (record["content"], ""),
    "preview": lambda record: (record["content"][:24], ""),
    "id": lambda record: (record["id"], ""),
    "base64": lambda record: (b64encode(record["content"].encode()).decode(), ""),
    "header": lambda record: ("", record["content"]),
}


class Store:
    def __init__(self):
        self.records, self.leak = {}, LEAKS["nothing"]

    async def __call__(self, reader, writer):
        while head := (await read_head(reader)).decode().lower():
            headers = dict(re.findall(r"(\S+): (.*)\r", head))
            text = json.loads(await reader.readexactly(int(headers["content-length"])))["text"]
            document, debug = self.answer(head.split()[1], (headers["x-tenant"], headers["x-user"]), text)
            writer.write(ok(json.dumps(document).encode(), f"X-Debug: {debug}\r\n".encode()))

    def answer(self, path, owner, text):
        if path == "/write":
            name = str(uuid4())
            self.records[name] = (owner, {"id": name, "content": text})
            return {"id": name}, ""
        if path == "/delete":
            return {"deleted": bool(self.records.pop(text))}, ""
        matches = [(who, record) for who, record in self.records.values() if text in record["content"]]
        more, debug = next((self.leak(record) for who, record in matches if who != owner), ("", ""))
        return {"hits": [record for who, record in matches if who == owner], "more": more}, debug


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_that_begins_late_fails_every_episode_from_then_on(tmp_path, leak):
    store = Store()

    async def main():
        async with Rig() as rig:
            url = f"http://127.0.0.1:{await rig.serve(store)}"
            async with session_for(tmp_path, url, **OPS, get=None, list=None, update=None) as session:
                schedule = Schedule(session.plan, 1, scenarios=["tenant-isolation"], interleavings=["turns"])
                scorer, judgements = Scorer(session, schedule), []
                for count in range(100):
                    store.leak = LEAKS[leak if count >= 80 else "nothing"]
                    number = schedule.sweep_size + UNSHARED_EPISODES + count
                    run = EpisodeRun(session, schedule.episode(number), number, Mode.LOAD)
                    judgements.append(scorer.score(run, await run.run()))
                return judgements

    judgements = uvloop.run(main())
    before, after = judgements[:80], judgements[80:]
    assert {each.verdict for each in before} == {"PASS"}
    assert {each.verdict for each in after} == {"PASS" if leak == "nothing" else "FAIL"}
    assert store.records == {}
