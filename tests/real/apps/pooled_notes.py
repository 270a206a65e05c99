"""A correct FastAPI service of the usual kind, which deadlocks under enough requests at once.

The dependency that checks the caller takes a database connection, and keeps it for the handler. Both run on
one pool of threads. Once every thread waits for a connection, no handler can run to give one back, until
the wait times out. THREADS, CONNECTIONS and POOL_TIMEOUT replace the libraries' defaults.
"""

import os
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from typing import Annotated
from uuid import uuid4

import anyio.to_thread
import sqlalchemy
import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException
from pydantic import BaseModel
from sqlalchemy import text
from sqlalchemy.orm import Session

QUERY_SECONDS = 0.005

folder = tempfile.TemporaryDirectory()
engine = sqlalchemy.create_engine(
    f"sqlite:///{folder.name}/notes.db",
    pool_size=int(os.environ.get("CONNECTIONS", 15)),
    max_overflow=0,
    pool_timeout=float(os.environ.get("POOL_TIMEOUT", 30)),
    isolation_level="AUTOCOMMIT",
    connect_args={"timeout": 30},
)
sqlalchemy.event.listen(engine, "connect", lambda database, _: database.execute("pragma synchronous = off"))
traffic = Counter()  # requests `inside`, and how often it has been `idle`
stalls = set()  # the busy spells in which a wait for a connection timed out


@asynccontextmanager
async def lifespan(_):
    anyio.to_thread.current_default_thread_limiter().total_tokens = int(os.environ.get("THREADS", 40))
    with engine.connect() as database:
        database.execute(text("pragma journal_mode = wal"))
        database.execute(text("create table notes (id text primary key, owner text, body text)"))
    yield


app = FastAPI(lifespan=lifespan)


def open_database():
    with Session(engine) as database:
        yield database


Database = Annotated[Session, Depends(open_database)]


def caller(database: Database, x_tenant: Annotated[str, Header()], x_user: Annotated[str, Header()]):
    try:
        database.execute(text("select 1"))
    except sqlalchemy.exc.TimeoutError:
        stalls.add(traffic["idle"])
        raise
    time.sleep(QUERY_SECONDS)
    return repr((x_tenant, x_user))


Owner = Annotated[str, Depends(caller)]


class Note(BaseModel):
    body: str


def rows(database, sql, **values):
    return [dict(row) for row in database.execute(text(sql), values).mappings()]


@app.post("/notes")
def write(note: Note, owner: Owner, database: Database):
    sql = "insert into notes values (:id, :owner, :body) returning id"
    return rows(database, sql, id=str(uuid4()), owner=owner, body=note.body)[0]


@app.get("/notes")
def search(q: str, owner: Owner, database: Database):
    return rows(
        database, "select id, body from notes where owner = :owner and instr(body, :q)", owner=owner, q=q
    )


@app.get("/notes/{id}")
def get(id: str, owner: Owner, database: Database):
    for row in rows(
        database, "select id, body from notes where id = :id and owner = :owner", id=id, owner=owner
    ):
        return row
    raise HTTPException(404)


@app.delete("/notes/{id}")
def delete(id: str, owner: Owner, database: Database):
    if not rows(
        database, "delete from notes where id = :id and owner = :owner returning id", id=id, owner=owner
    ):
        raise HTTPException(404)


@app.get("/health")
def health(database: Database):
    notes = len(rows(database, "select id from notes"))
    return {"notes": notes, "stalls": len(stalls)}


async def counting(scope, receive, send):
    traffic["inside"] += scope["type"] == "http"
    try:
        await app(scope, receive, send)
    finally:
        traffic["inside"] -= 1
        traffic["idle"] += not traffic["inside"]


uvicorn.run(counting, port=int(os.environ["PORT"]), log_level="critical")
