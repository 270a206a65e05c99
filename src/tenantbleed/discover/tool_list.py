"""Asks a service for its MCP tools or its GraphQL schema, through the engine, as the plan's first user."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from msgspec.structs import replace

from tenantbleed.check.trials import EMPTY_EPISODE
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import open_session
from tenantbleed.model.episodes import Step
from tenantbleed.model.errors import AccessError
from tenantbleed.plan.schema import Operation, Plan
from tenantbleed.targets.http.placing import put

_MOST_PAGES = 100


async def list_tools(plan: Plan) -> list[Any]:
    """Raises AccessError if the server will not list them. The plan's one operation is `tools/list`."""
    [op] = plan.ops.values()
    tools: list[Any] = []
    cursors: list[str | None] = [None]
    async with _asking(plan, replace(op, json=put(op.json, ("params", "cursor"), "{cursor}"))) as run:
        for cursor in cursors:
            page = await _answer(run, {"cursor": cursor}, "the server did not list its tools ({})")
            tools += page["tools"] if isinstance(page.get("tools"), list) else []
            # An empty cursor is a cursor too. A server that means the end by it then repeats a cursor.
            following = page.get("nextCursor")
            if isinstance(following, str) and following not in cursors and len(cursors) < _MOST_PAGES:
                cursors.append(following)
    return tools


async def introspect(plan: Plan) -> dict[str, Any]:
    """The reply to the plan's one operation, which is GraphQL's introspection query."""
    [op] = plan.ops.values()
    async with _asking(plan, op) as run:
        return await _answer(run, {}, "the service refused introspection ({}), so give its SDL with --schema")


@asynccontextmanager
async def _asking(plan: Plan, op: Operation) -> AsyncIterator[EpisodeRun]:
    async with open_session(replace(plan, ops={"list": op}, resources={})) as session:
        run = EpisodeRun(session, EMPTY_EPISODE, 0, Mode.DIRECT)
        try:
            yield run
        finally:
            await run.end_sessions()


async def _answer(run: EpisodeRun, values: dict[str, Any], refusal: str) -> dict[str, Any]:
    request = await run.perform(Step(0, "list", "nothing"), values)
    if request.event.outcome != "ok":
        raise AccessError(refusal.format(request.event.label))
    return next((each for each in request.reply.documents() if isinstance(each, dict)), {})
