"""A correct wiki on Starlette, which lets a proxy keep its search results for a second."""

import os
from collections import defaultdict

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

spaces = defaultdict(dict)


def pages(request):
    if "x-space" not in request.headers:
        raise HTTPException(401)
    return spaces[request.headers["x-space"]]


async def page(request):
    mine, name = pages(request), request.path_params["name"]
    if request.method == "PUT":
        mine[name] = {"name": name, "markdown": (await request.json())["markdown"].strip()}
    elif name not in mine:
        raise HTTPException(404)
    elif request.method == "DELETE":
        del mine[name]
        return Response(status_code=204)
    return JSONResponse(mine[name])


async def find(request):
    words = request.query_params.get("terms", "").split()
    matches = [page for page in pages(request).values() if all(word in page["markdown"] for word in words)]
    return JSONResponse({"matches": matches[:10]}, headers={"Cache-Control": "max-age=1"})


async def health(_):
    return JSONResponse({"pages": sum(map(len, spaces.values()))})


routes = [
    Route("/wiki/{name}", page, methods=["GET", "PUT", "DELETE"]),
    Route("/find", find),
    Route("/health", health),
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=int(os.environ["PORT"]), log_level="critical")
