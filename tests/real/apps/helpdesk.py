"""A help desk on FastAPI and PostgreSQL. No query names a company: row-level security sees to that.

COMPANY_SCOPE says how long the setting that the policy reads lasts: "session" or "transaction".
"""

import os
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Header, HTTPException
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel

LOCAL = os.environ["COMPANY_SCOPE"] == "transaction"
Company = Annotated[str, Header(alias="Company-Id")]

pool = AsyncConnectionPool(
    os.environ["DATABASE_URL"],
    min_size=10,
    open=False,
    kwargs={"autocommit": True, "prepare_threshold": None, "row_factory": dict_row},
)


@asynccontextmanager
async def lifespan(_):
    async with pool:
        await pool.wait()
        yield


app = FastAPI(lifespan=lifespan)


class Draft(BaseModel):
    body: str


async def query(company, statement, *values):
    async with pool.connection() as db, db.transaction() if LOCAL else nullcontext():
        await db.execute("SELECT set_config('app.company', %s, %s)", (company, LOCAL))
        return await (await db.execute(statement, values)).fetchall()


def only(rows):
    if not rows:
        raise HTTPException(404, "No such ticket")
    return {"data": rows[0]}


@app.post("/api/tickets", status_code=201)
async def file_ticket(company: Company, draft: Draft):
    return only(await query(company, "INSERT INTO tickets (body) VALUES (%s) RETURNING number", draft.body))


@app.get("/api/tickets")
async def find_tickets(company: Company, q: str = "", skip: int = 0):
    statement = (
        "SELECT number, body FROM tickets WHERE strpos(body, %s) > 0 ORDER BY number LIMIT 25 OFFSET %s"
    )
    return {"data": await query(company, statement, q, skip)}


@app.get("/api/tickets/{number}")
async def show_ticket(company: Company, number: int):
    return only(await query(company, "SELECT number, body FROM tickets WHERE number = %s", number))


@app.put("/api/tickets/{number}")
async def edit_ticket(company: Company, number: int, draft: Draft):
    statement = "UPDATE tickets SET body = %s WHERE number = %s RETURNING number, body"
    return only(await query(company, statement, draft.body, number))


@app.delete("/api/tickets/{number}", status_code=204)
async def delete_ticket(company: Company, number: int):
    only(await query(company, "DELETE FROM tickets WHERE number = %s RETURNING number", number))


uvicorn.run(app, host="127.0.0.1", port=int(os.environ["PORT"]), log_level="warning")
