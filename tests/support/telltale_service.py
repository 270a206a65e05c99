"""A notes service whose hits are always right, and whose numbers, feeds and index may give too much away."""

import asyncio
import itertools
import json
import secrets
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn

PLAN = """
[target]
url = "%s"
headers = { X-Tenant = "{tenant}", X-User = "{user}" }
isolates = %s

[consistency]
attempts = 3
interval = "20ms"

[ops.write]
request = "POST /write"
json = { text = "{content}", title = "{title}" }
id = "id"

[ops.get]
request = "GET /get/{id}"
records = "{id: id, content: text}"

[ops.search]
request = "POST /search"
json = { q = "{query}" }
records = "hits[].{id: id, content: text}"

[ops.update]
request = "POST /update/{id}"
json = { text = "{content}" }

[ops.delete]
request = "POST /delete/{id}"
"""


class Telltale:
    """`traits` switch its faults and its harmless oddities on."""

    def __init__(self, *traits):
        self.deleted, self.changes = [], 0
        self.traits, self.notes, self.index = set(traits), {}, {}
        self.asked, self.questions = 0, set()
        self._feeds, self._counter = {}, itertools.count(1)

    async def __call__(self, scope, receive, send):
        headers = dict(scope["headers"])
        me, (_, route, *ids) = (headers[b"x-tenant"], headers[b"x-user"]), scope["path"].split("/")
        if route == "feed":
            return await self._feed(me, scope["type"] == "websocket", receive, send)
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message.get("body", b""), message.get("more_body")
        reply = await getattr(self, f"_{route}")(me, json.loads(body or "{}"), *ids)
        extra = reply.pop("headers", []) if reply else []
        await send({"type": "http.response.start", "status": 200 if reply else 404, "headers": extra})
        text = reply.get("stream") if reply else "{}"
        return await send({"type": "http.response.body", "body": (text or json.dumps(reply)).encode()})

    def _own(self, me, id_):
        return self.notes.get(id_) if self.notes.get(id_, {}).get("by") == repr(me) else None

    async def _write(self, me, body, id_=None):
        id_ = id_ or secrets.token_hex(16)
        self.notes[id_] = self.index[id_] = {"id": id_, "by": repr(me), "org": repr(me[0]), **body}
        self._publish(me, "write", self.notes[id_])
        return {"id": id_}

    async def _get(self, me, body, id_):
        return self._own(me, id_)

    async def _update(self, me, body, id_):
        if not (note := self._own(me, id_)):
            return None
        await asyncio.sleep(0.03)  # for an embedding
        note |= body
        if "upserts" in self.traits:
            self.notes[id_] = note
        if id_ in self.notes or "revives" in self.traits:
            self.index[id_] = note
        self._publish(me, "update", note)
        return {"id": id_}

    async def _delete(self, me, body, id_):
        if self.index.get(id_, {}).get("by") != repr(me):
            return None
        self.notes.pop(id_, None)
        self.deleted.append(self.index[id_]["text"])
        self._publish(me, "delete", self.index.pop(id_))
        return {"id": id_}

    async def _search(self, me, body):
        everyone = [note for note in self.index.values() if body["q"] in note["text"]]
        hits = [note for note in everyone if note["by"] == repr(me)]
        count = len(everyone)
        numbers = {
            "header": {"headers": [(b"x-total-count", b"%d" % count)]},
            "facet": {"facets": {"topic": {body["q"]: count} if count else {}}},
            "org-total": {"total": sum(note["org"] == repr(me[0]) for note in everyone)},
            "tombstones": {"total": count + sum(body["q"] in text for text in self.deleted)},
            "rows": {"rows": len(self.notes) + len(self.deleted)},
            "noise": {
                "changes": self.changes,
                "took_ms": count,
                "next_id": len(self.notes),
                "now": time.time_ns(),
                "served": next(self._counter),
                "busy": secrets.randbelow(2),
            },
        }
        return {"hits": hits} | {k: v for trait in self.traits for k, v in numbers.get(trait, {}).items()}

    async def _suggest(self, me, body):
        notes = [note for note in self.index.values() if note["by"] == repr(me) or "titles" in self.traits]
        return {"terms": [note["title"] for note in notes if note["title"].startswith(body["q"])]}

    async def _ask(self, me, body):
        key, words = (body["q"], None if "shared-cache" in self.traits else me), len(body["q"].split())
        cached = words if key in self.questions and words > 100 else 0
        self.asked += 1
        self.questions.add(key)
        usage = {"completion_tokens": 20 + secrets.randbelow(20), "details": {"cached_tokens": cached}}
        return {"stream": f'data: {{"text": "Yes."}}\n\ndata: {json.dumps({"usage": usage})}\n\n'}

    def _publish(self, me, change, note):
        self.changes += 1
        event = {"id": note["id"]} if "ids-only" in self.traits else note
        for queue, reader in self._feeds.items():
            if (reader == me or f"tells-of-{change}" in self.traits) and "mute" not in self.traits:
                lag = 0.25 if reader != me and "tells-late" in self.traits else 0.01
                asyncio.get_running_loop().call_later(lag, queue.put_nowait, json.dumps(event))

    async def _feed(self, me, is_socket, receive, send):
        async def relay():
            has_head = is_socket
            while text := await queue.get():
                if not has_head:  # as a server does that sends nothing until there is news
                    has_head = True
                    await send({"type": "http.response.start", "status": 200})
                event = {
                    "type": "http.response.body",
                    "body": f"data: {text}\n\n".encode(),
                    "more_body": True,
                }
                await send({"type": "websocket.send", "text": text} if is_socket else event)

        await receive()
        if is_socket:
            await send({"type": "websocket.accept"})
        self._feeds[queue := asyncio.Queue()] = me
        relaying = asyncio.create_task(relay())
        while not (await receive())["type"].endswith("disconnect"):
            pass
        relaying.cancel()
        del self._feeds[queue]


@contextmanager
def serving(service):
    """Yields its URL."""
    server = uvicorn.Server(uvicorn.Config(service, lifespan="off", ws="wsproto", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
