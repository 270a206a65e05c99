"""Auth handlers that keep each user to its own namespace and threads."""

from langgraph_sdk import Auth

USERS = {f"Bearer token-{t}-{u}": (t, u) for t in ("acme", "zenith") for u in ("ann", "bob")}

auth = Auth()


@auth.authenticate
async def identify(authorization: str | None):
    if authorization not in USERS:
        raise Auth.exceptions.HTTPException(status_code=401)
    return {"identity": "/".join(USERS[authorization])}


@auth.on.store
async def own_namespace(ctx, value):
    if list(value.get("namespace") or ())[:2] != ctx.user.identity.split("/"):
        raise Auth.exceptions.HTTPException(status_code=403)


@auth.on.threads
async def own_threads(ctx, value):
    owner = {"owner": ctx.user.identity}
    value.setdefault("metadata", {}).update(owner)
    return owner
