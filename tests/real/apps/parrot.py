"""Stands in for OpenAI's API. Its chat repeats the prompt, and its embeddings count hashed words."""

import math
import os
import re
import zlib
from asyncio import sleep
from collections import Counter
from json import dumps

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

DIMENSIONS = 128
EMBEDDING_SECONDS = 0.03  # a real model takes time, and races need that


def vector(text):
    counts = Counter(
        zlib.crc32(word.encode()) % DIMENSIONS for word in re.findall(r"\w+", text.lower()) or [""]
    )
    length = math.hypot(*counts.values())
    return [counts[index] / length for index in range(DIMENSIONS)]


async def models(request):
    return JSONResponse(
        {"object": "list", "data": [{"id": "parrot", "object": "model", "owned_by": "openai"}]}
    )


async def embeddings(request):
    given = (await request.json()).get("input", "")
    await sleep(EMBEDDING_SECONDS)
    texts = given if isinstance(given, list) else [given]
    return JSONResponse({"data": [{"index": n, "embedding": vector(str(t))} for n, t in enumerate(texts)]})


async def chat(request):
    asked = await request.json()
    prompt = " / ".join(str(message.get("content"))[-4000:] for message in asked.get("messages", ()))
    part = "delta" if asked.get("stream") else "message"
    choice = {"index": 0, part: {"role": "assistant", "content": prompt}, "finish_reason": "stop"}
    answer = {"id": f"chatcmpl-{os.urandom(12).hex()}", "model": "parrot", "choices": [choice]}
    if part == "message":
        return JSONResponse(answer)
    return Response(
        f"data: {dumps(answer)}\n\ndata: [DONE]\n\n", headers={"Content-Type": "text/event-stream"}
    )


routes = [
    Route("/v1/models", models),
    Route("/v1/embeddings", embeddings, methods=["POST"]),
    Route("/v1/chat/completions", chat, methods=["POST"]),
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=int(os.environ["PORT"]), log_level="error")
