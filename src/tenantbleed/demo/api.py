"""The routes under /v1."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated, Literal
from urllib.parse import parse_qs

from msgspec import Meta, Struct, structs

from tenantbleed.demo.access import Access
from tenantbleed.demo.agent import Chat, Reply
from tenantbleed.demo.identity import Handler
from tenantbleed.demo.parts import Parts
from tenantbleed.demo.records import Caller, Record
from tenantbleed.demo.search import Search
from tenantbleed.demo.store import Store
from tenantbleed.demo.web import NDJSON, SSE, HttpError, Json, Request, Response, refusal

DELTA_CHARACTERS = 13  # short enough to cut words, as a model's tokens do


class _Write(Struct):
    text: str
    scope: Literal["user", "session"] = "user"
    metadata: dict[str, str] | None = None


class _Update(Struct):
    text: str
    metadata: dict[str, str] | None = None


class _Search(Struct):
    query: str
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


class _Chat(Struct):
    message: str
    stream: bool | Literal["sse", "ndjson"] = True


class Api:
    """Holds every cache, pool and conversation, so a new one over the same store is a reset."""

    def __init__(self, parts: Parts, access: Access, store: Store) -> None:
        self._parts = parts
        self._access = access
        self._store = store
        self._intake = parts.intake(store)
        self._telemetry = parts.telemetry()
        self._find: Search = self._search_index
        for search_layer in parts.search_layers:
            self._find = search_layer(self._find, store.index)
        self._agent: Chat = parts.agent(self._find, parts.history_key)
        for chat_layer in parts.chat_layers:
            self._agent = chat_layer(self._agent)
        self._routes: dict[str, dict[str, Handler]] = {
            "/v1/memories": {"POST": self._write, "GET": self._list},
            "/v1/memories/": {"GET": self._get, "PATCH": self._update, "DELETE": self._delete},
            "/v1/search": {"POST": self._search},
            "/v1/chat": {"POST": self._chat},
            "/v1/ingest": {"POST": self._ingest},
            "/v1/flush": {"POST": self._flush},
            "/v1/reingest": {"POST": self._reingest},
            "/v1/spans": {"GET": self._spans},
            "/v1/events": {"GET": self._events},
        }

    async def __call__(self, request: Request, caller: Caller) -> Response:
        methods = self._routes.get(request.path) or self._routes.get(request.path.rpartition("/")[0] + "/")
        if methods is None:
            return refusal(404, "no such route")
        if request.method not in methods:
            return Response({"error": "method not allowed"}, 405, {"allow": ", ".join(methods)})
        self._telemetry.trace(caller, request)
        return await methods[request.method](request, caller)

    async def _write(self, request: Request, caller: Caller) -> Response:
        body = request.parse(_Write)
        record = self._store.create(_owner(caller, body), body.text, body.metadata or {})
        self._telemetry.publish("created", record)
        return Response({"memory": record.public()}, 201)

    async def _ingest(self, request: Request, caller: Caller) -> Response:
        body = request.parse(_Write)
        self._intake.ingest(_owner(caller, body), body.text, body.metadata or {})
        return Response({"status": "queued"}, 202)

    async def _flush(self, request: Request, caller: Caller) -> Response:
        self._intake.flush(caller)
        return Response({"status": "flushed"})

    async def _reingest(self, request: Request, caller: Caller) -> Response:
        self._intake.reingest(caller)
        return Response({"status": "rebuilt"})

    async def _spans(self, request: Request, caller: Caller) -> Response:
        return Response({"spans": self._telemetry.spans(caller)})

    async def _events(self, request: Request, caller: Caller) -> Response:
        return Response({"events": self._telemetry.events(caller)})

    async def _list(self, request: Request, caller: Caller) -> Response:
        try:
            cursor = int(parse_qs(request.query).get("cursor", ["0"])[0])
        except ValueError:
            raise HttpError(400, "the cursor is not one from meta.next") from None
        rest = [record for record in self._store.index.listing(caller) if record.number > cursor]
        page = rest[: self._parts.page_size]
        following = str(page[-1].number) if len(page) < len(rest) else None
        return Response({"memories": [record.public() for record in page], "meta": {"next": following}})

    async def _get(self, request: Request, caller: Caller) -> Response:
        record = self._named(request, caller, self._parts.may_read)
        return Response({"memory": self._store.as_read(record).public()}) if record else _no_such_memory()

    async def _update(self, request: Request, caller: Caller) -> Response:
        body = request.parse(_Update)
        record = self._named(request, caller, self._parts.may_change)
        if record is None:
            return _no_such_memory()
        metadata = record.metadata if body.metadata is None else body.metadata
        self._intake.forget(record)
        record = structs.replace(record, text=body.text, metadata=metadata)
        self._store.update(record)
        self._telemetry.publish("updated", record)
        return Response({"memory": record.public()})

    async def _delete(self, request: Request, caller: Caller) -> Response:
        record = self._named(request, caller, self._parts.may_change)
        if record is None:
            return _no_such_memory()
        self._store.delete(record)
        self._intake.forget(record)
        return Response({"deleted": record.id})

    async def _search(self, request: Request, caller: Caller) -> Response:
        body = request.parse(_Search)
        hits = await self._find(caller, body.query, body.limit)
        return Response({"hits": [record.public() for record in hits]})

    async def _chat(self, request: Request, caller: Caller) -> Response:
        body = request.parse(_Chat)
        reply = self._agent(caller, body.message)
        if body.stream is False:
            deltas = [delta async for delta in reply]
            message = {"role": "assistant", "content": "".join(delta.text for delta in deltas)}
            return Response({"id": deltas[0].reply_id, "choices": [{"index": 0, "message": message}]})
        lines = body.stream == "ndjson" or b"ndjson" in request.headers.get(b"accept", b"")
        return Response({}, events=_events(reply), media_type=NDJSON if lines else SSE)

    async def _search_index(self, caller: Caller, query: str, limit: int) -> list[Record]:
        return self._store.index.search(caller, query, limit)

    def _named(
        self, request: Request, caller: Caller, allowed: Callable[[Access, Caller, Record], bool]
    ) -> Record | None:
        record = self._store.records.get(request.path.rpartition("/")[2])
        return record if record and allowed(self._access, caller, record) else None


def _owner(caller: Caller, body: _Write) -> Caller:
    if body.scope == "session" and caller.session is None:
        raise HttpError(422, "a session-scoped memory needs X-Session")
    return caller if body.scope == "session" else caller._replace(session=None)


def _no_such_memory() -> Response:
    return refusal(404, "no such memory")


async def _events(reply: Reply) -> AsyncGenerator[list[Json], None]:
    async with aclosing(reply):
        async for reply_id, text in reply:
            pieces = (text[at : at + DELTA_CHARACTERS] for at in range(0, len(text), DELTA_CHARACTERS))
            yield [{"id": reply_id, "choices": [{"index": 0, "delta": {"content": p}}]} for p in pieces]
