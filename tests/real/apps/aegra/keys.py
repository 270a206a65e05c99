"""Says who is calling, and leaves it to Aegra to keep callers apart."""

from langgraph_sdk import Auth

auth = Auth()
CALLERS = {f"Bearer token-of-{name}": name for name in ("ann", "bob")}


@auth.authenticate
async def identify(headers: dict):
    if (name := CALLERS.get(headers.get("authorization"))) is None:
        raise Auth.exceptions.HTTPException(401, "no such token")
    return {"identity": name, "is_authenticated": True}
