"""A team clipboard on aiohttp and Redis. Nothing here is wrong: what matters is the version of redis-py."""

import json
import os
import secrets

from aiohttp import web
from redis.asyncio import Redis

routes = web.RouteTableDef()
redis = Redis(host="127.0.0.1", port=int(os.environ["REDIS_PORT"]), decode_responses=True)


def board(request):
    workspace, member = request.headers.get("Workspace"), request.headers.get("Member")
    if not workspace or not member:
        raise web.HTTPUnauthorized()
    return "clips:" + json.dumps([workspace, member])


@routes.post("/clips")
async def paste(request):
    key = board(request)
    try:
        snippet = (await request.json())["snippet"].strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise web.HTTPBadRequest(text="snippet must be a string") from None
    clip = {"slug": secrets.token_urlsafe(8), "snippet": snippet}
    await redis.hset(key, clip["slug"], json.dumps(clip))
    return web.json_response(clip, status=201)


@routes.get("/clips")
async def everything(request):
    return web.json_response([json.loads(clip) for clip in await redis.hvals(board(request))])


@routes.get("/clips/{slug}")
async def one(request):
    clip = await redis.hget(board(request), request.match_info["slug"])
    if clip is None:
        raise web.HTTPNotFound()
    return web.json_response(text=clip)


@routes.delete("/clips/{slug}")
async def discard(request):
    if not await redis.hdel(board(request), request.match_info["slug"]):
        raise web.HTTPNotFound()
    return web.Response(status=204)


app = web.Application()
app.add_routes(routes)
# Stop working for a client that has hung up.
web.run_app(app, host="127.0.0.1", port=int(os.environ["PORT"]), handler_cancellation=True)
