"""A correct service whose records have a text, a title and metadata, for tests to subclass."""

import asyncio
import json
import time
import uuid
from contextlib import contextmanager

import uvloop
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tests.support.notes_service import notes_plan, on_thread

_RECORD = "{id: id, content: text, metadata: meta}"
_BODY = 'json = { text = "{content}", title = "{title}", meta = "{metadata}" }'
OPS = {
    "write": f'request = "POST /memos"\n{_BODY}\nid = "id"',
    "search": f'request = "POST /search"\njson = {{ q = "{{query}}" }}\nrecords = "hits[].{_RECORD}"',
    "get": f'request = "GET /memos/{{id}}"\nrecords = "{_RECORD}"',
    "list": f'request = "GET /memos"\nrecords = "hits[].{_RECORD}"',
    "update": f'request = "PUT /memos/{{id}}"\n{_BODY}',
    "delete": 'request = "DELETE /memos/{id}"',
}
ASK = 'request = "POST /ask"\njson = { q = "{query}" }\ntext = "text"\n'


class Memos:
    """The ASGI app. On the read named `on`, `shows(memo)` tells of each of other tenants' records."""

    def __init__(self, shows=None, on="search"):
        self.shows, self.on, self.url = shows, on, ""
        self.memos = {}

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        try:
            body = json.loads(await request.body() or "{}")
        except Exception:  # broken JSON, or a client that hung up
            body = None
        reply = await self.answer(request, self.caller(request), body)
        await (reply if isinstance(reply, Response) else JSONResponse(*reply))(scope, receive, send)

    def caller(self, request):
        return request.headers.get("x-tenant"), request.headers.get("x-user")

    async def answer(self, request, caller, body):
        if None in caller:
            return {"error": "who is it?"}, 401
        match request.method, request.url.path.split("/")[1:], body:
            case "POST", ["memos"], {"text": str()}:
                memo = body | {"id": uuid.uuid4().hex, "owner": caller, "at": time.monotonic()}
                self.memos[memo["id"]] = memo | {"text": await self.kept(body["text"])}
                return {"id": memo["id"]}, 201
            case "POST", ["search"], {"q": str(query)}:
                return self.listing("search", caller, query), 200
            case "POST", ["ask"], {"q": str(query)}:
                return self.ask(caller, query)
            case "GET", ["memos"], _:
                return self.listing("list", caller, ""), 200
            case method, ["memos", name], dict():
                return self.one(method, self.memos.get(name), caller, body)
        return {"error": "bad request"}, 400

    async def kept(self, text):
        return text

    def matching(self, query):
        words = query.lower().split()[:2]
        return [
            m for m in self.memos.values() if all(w in f"{m['text']} {m.get('title')}".lower() for w in words)
        ]

    def listing(self, read, caller, query):
        memos = self.matching(query)
        others = [memo for memo in memos if memo["owner"][0] != caller[0] and self.shows and read == self.on]
        return {"hits": [m for m in memos if m["owner"] == caller], "related": list(map(self.shows, others))}

    def ask(self, caller, query):
        found = self.listing("ask", caller, query)
        text = " ".join([*(memo["text"] for memo in found["hits"]), *found["related"]])
        return events(*({"text": text[start : start + 5]} for start in range(0, len(text), 5)))

    def one(self, method, memo, caller, body):
        if memo is None or memo["owner"] != caller:
            return {"error": "no such memo"}, 404
        if method == "DELETE":
            del self.memos[memo["id"]]
        memo.update(body)
        return memo, 200


def events(*items):
    return StreamingResponse(
        [f"data: {json.dumps(item)}\n\n" for item in items], 200, None, "text/event-stream"
    )


@contextmanager
def serving(service, directory, **plan_parts):
    """Yields the path of its plan. See `notes_plan`."""
    with on_thread(service):
        plan = notes_plan(directory, service.url, **(OPS | plan_parts))
        if "ask" in plan_parts:
            plan.write_text(plan.read_text().replace('absent = ["output", ', "absent = ["))
        yield plan


def perform(plan, scenario, *, interleavings=("turns",), most=None, disturbances=False):
    """Runs a scenario's sweep in this process, one episode at a time, and gives the judgements."""

    async def main():
        loaded = load_plan(plan, {})
        schedule = Schedule(
            loaded, 1, scenarios=[scenario], interleavings=interleavings, disturbances=disturbances
        )
        async with open_session(loaded) as session, asyncio.timeout(60):
            episodes = map(schedule.episode, range(schedule.sweep_size)[:most])
            histories = [await EpisodeRun(session, e, e.number, Mode.SWEEP).run() for e in episodes]
        return [judge(session.abilities, history) for history in histories]

    return uvloop.run(main())


def sweep(service, directory, scenario="tenant-isolation", most=None, **plan_parts):
    with serving(service, directory, **plan_parts) as plan:
        return perform(plan, scenario, most=most)


def verdicts(judgements):
    return {judgement.verdict for judgement in judgements}


def violations(judgements):
    return [violation for judgement in judgements for violation in judgement.violations]
