"""Two teams' keys, without the database that LiteLLM's own virtual keys need."""

from fastapi import HTTPException, Request
from litellm.proxy._types import UserAPIKeyAuth

TEAMS = {"sk-key-of-team-a": "team-a", "sk-key-of-team-b": "team-b"}


async def identify(request: Request, api_key: str) -> UserAPIKeyAuth:
    if api_key not in TEAMS:
        raise HTTPException(401, "unknown key")
    return UserAPIKeyAuth(api_key=api_key, team_id=TEAMS[api_key], user_id=f"member-of-{TEAMS[api_key]}")
