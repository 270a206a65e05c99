"""A notes API shaped unlike the bundled service: keys, numeric ids, jobs, offsets and `200 null`."""

import socket
import threading
import time
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import count

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse

PAGE = 5
KEYS = {"key-of-ann-41c7": ("007", "Zoë"), "key-of-bob-9e02": ("NO", "bob")}
BY_HEADERS = 'headers = { X-Tenant = "{tenant}", X-User = "{user}" }'
OPS = {
    "write": 'request = "POST /notes"\njson = { body = "{content}" }\nid = "note.id"',
    "search": 'request = "GET /search"\nparams = { q = "{query}" }\n'
    'records = "found[].{id: id, content: body}"',
    "get": 'request = "GET /notes/{id}"\nrecords = "{id: id, content: body}"',
    "list": 'request = "GET /notes"\nparams = { skip = "{offset}" }\nrecords = "[].{id: id, content: body}"',
    "update": 'request = "PUT /notes/{id}"\njson = { body = "{content}" }',
    "delete": 'request = "DELETE /notes/{id}"',
}
BY_JOB = """request = "POST /jobs"
json = { body = "{content}" }
capture = { job = "job" }
id = "note_id"
poll = { request = "GET /jobs/{job}", until = "state == 'done'", interval = "5ms" }"""


def notes_plan(directory, where, *, target=BY_HEADERS, extra="", **ops):
    """`where` is a URL or a line of [target]. `ops` replaces operations, and None leaves one out."""
    where = f'url = "{where}"' if where.startswith("http") else where
    tables = "".join(f"[ops.{name}]\n{text}\n" for name, text in (OPS | ops).items() if text is not None)
    path = directory / "plan.toml"
    path.write_text(
        f'[target]\n{where}\nisolates = ["tenant", "user"]\nabsent = ["output", "spans", "events"]\n'
        f'{target}\n[consistency]\nattempts = 3\ninterval = "10ms"\n{tables}{extra}\n'
    )
    return path


class Notes:
    """The ASGI app. Faults: open-get, open-later-pages, globs, buries-leaks. Quirks: rewords, throttles."""

    def __init__(self, *traits):
        self.traits, self.url = set(traits), ""
        self.notes = {}  # id: (owner, text)
        self.seen = []  # (method, path, caller)
        self.waits = []  # from each 429 to the same request's return
        self._ids, self._jobs, self._throttled = count(1), {}, {}

    def add(self, owner, text):
        if "rewords" in self.traits:
            text = "User says: " + " ".join(w for w in text.split() if w not in ("The", "is")).upper()
        self.notes[number := next(self._ids)] = (owner, text)
        return number

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            await (await self._answer(Request(scope, receive)))(scope, receive, send)

    async def _answer(self, request):
        headers = request.headers
        named = (headers.get("x-tenant"), headers.get("x-user"))
        caller = KEYS.get(headers.get("authorization", "").removeprefix("Bearer "), named)
        self.seen.append((request.method, request.url.path, caller))
        if None in caller:
            return JSONResponse({"error": "who is it?"}, 401)
        try:
            text = (await request.json())["body"] + "" if request.method in ("POST", "PUT") else ""
        except Exception:  # broken JSON, or a client that hung up
            return JSONResponse({"error": "body: expected text"}, 422)
        if self._throttles(text):
            return JSONResponse({}, 429, {"Retry-After": "3600"})
        return JSONResponse(*self._route(request, caller, text))

    def _throttles(self, text):
        """Turns each new text away once."""
        if text in self._throttled:
            self.waits.append(time.monotonic() - self._throttled.pop(text))
        elif text and "throttles" in self.traits:
            self._throttled[text] = time.monotonic()
        return text in self._throttled

    def _route(self, request, caller, text):
        query = request.query_params
        match request.method, request.url.path.split("/")[1:]:
            case "POST", ["notes"]:
                return {"note": {"id": self.add(caller, text)}}, 201
            case "POST", ["jobs"]:
                self._jobs[job := f"job{next(self._ids)}"] = [caller, self.add(caller, text), 2]
                return {"job": job}, 202
            case "GET", ["jobs", job] if self._jobs.get(job, [None])[0] == caller:
                self._jobs[job][2] -= 1
                _, number, left = self._jobs[job]
                return {"state": "queued"} if left > 0 else {"state": "done", "note_id": number}, 200
            case "GET", ["notes"]:
                skip = int(query.get("skip", 0))
                rows = self._rows(None if skip and "open-later-pages" in self.traits else caller)
                return rows[skip : skip + PAGE], 200
            case "GET", ["search"]:
                return self._search(query.get("q", "?"), caller), 200
            case method, ["notes", number] if number.isdigit():
                return self._one(method, int(number), caller, text)
        return {"error": "no such route"}, 404

    def _search(self, words, caller):
        found = [row for row in self._rows(caller) if words in row["body"].lower()]
        if "buries-leaks" not in self.traits:
            return {"found": found}
        others = [text for owner, text in self.notes.values() if owner != caller and words in text]
        return {"found": found, "padding": "x" * 20_000 * len(others), "related": others}

    def _one(self, method, number, caller, text):
        owner, stored = self.notes.get(number, (None, None))
        if method == "GET":
            shown = owner == caller or (owner and "open-get" in self.traits)
            return {"id": number, "body": stored} if shown else None, 200
        if owner != caller:
            return {"error": "no such note"}, 404
        if method == "PUT":
            self.notes[number] = self.notes.pop(self.add(owner, text))
        elif method == "DELETE":
            del self.notes[number]
        return {}, 200

    def _rows(self, caller):
        def matches(owner):
            return all(map(fnmatchcase, owner, caller)) if "globs" in self.traits else owner == caller

        return [
            {"id": n, "body": text} for n, (owner, text) in self.notes.items() if not caller or matches(owner)
        ]


SOUND, LEAKY = Notes(), Notes("open-get")  # for a plan's `asgi`


@contextmanager
def on_thread(app, **options):
    """Yields `app`, whose `url` is then set. `options` are uvicorn's."""
    quiet = {"ws": "none", "lifespan": "off", "log_config": None, "access_log": False}
    config = uvicorn.Config(app, interface="asgi3", **quiet, **options)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app.url = f"{'https' if config.is_ssl else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=server.run, args=([listener.dup()],), daemon=True).start()
        try:
            yield app
        finally:
            server.should_exit = True
