"""A service with one login for all callers, who filter their own reads, must still ask for that login."""

import re
from uuid import uuid4

import pytest

from tenantbleed.plan.presets import preset_text
from tests.support.memos import Memos, perform, verdicts, violations
from tests.support.notes_service import on_thread


class SharedLogin(Memos):
    """It has the routes of the mem0 preset."""

    def __init__(self, *, asks_for_login):
        super().__init__()
        self.asks_for_login = asks_for_login

    def caller(self, request):
        return request.headers.get("authorization")

    async def answer(self, request, caller, body):
        if request.url.path == "/auth/login":
            return {"access_token": "the-one-token"}, 200
        if self.asks_for_login and caller != "Bearer the-one-token":
            return {}, 401
        match request.method, request.url.path.split("/")[1:]:
            case "POST", ["memories"] if body:
                memo = body | {"id": str(uuid4()), "memory": body.pop("messages")[0]["content"]}
                self.memos[memo["id"]] = memo
                return {"results": [memo]}, 200
            case "DELETE", ["memories", name]:
                return self.memos.pop(name, None), 200
            case "GET", ["memories", name]:
                return self.memos.get(name), 200
            case "GET", ["memories", name, "history"]:
                return [{"memory_id": name, "new_memory": self.memos[name]["memory"]}], 200
        wanted = (body or {}).get("filters") or request.query_params
        return {"results": [m for m in self.memos.values() if m["user_id"] == wanted.get("user_id")]}, 200


@pytest.mark.parametrize("asks_for_login", [True, False])
def test_the_mem0_preset_finds_a_server_that_asks_for_no_login(tmp_path, asks_for_login):
    with on_thread(service := SharedLogin(asks_for_login=asks_for_login)):
        text = re.sub(r"\$\{MEM0_URL.*?\}", service.url, preset_text("mem0"))
        (tmp_path / "plan.toml").write_text(re.sub(r"\$\{\w+\}", "any", text))
        judgements = perform(tmp_path / "plan.toml", "anonymous-access", most=1, disturbances=True)
    assert verdicts(judgements) == {"PASS" if asks_for_login else "FAIL"}
    assert {each.code for each in violations(judgements)} == (set() if asks_for_login else {"anonymous-leak"})
