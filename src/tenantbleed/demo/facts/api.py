"""The routes under /v1/facts."""

from datetime import UTC, datetime
from urllib.parse import parse_qs

from tenantbleed.demo.facts import DEFAULT_POLICY
from tenantbleed.demo.facts.content_check import ContentCheck
from tenantbleed.demo.facts.policies import POLICIES, Assertion, Change, Fact, NewestWins, Rejected
from tenantbleed.demo.identity import Handler
from tenantbleed.demo.records import Caller
from tenantbleed.demo.web import HttpError, Json, Request, Response, refusal
from tenantbleed.model.errors import UsageError

ROOT = "/v1/facts"


class Facts:
    """Each user has a store of their own. No event awaits between its check and its effect."""

    def __init__(self, policy: str = DEFAULT_POLICY, content_check: str | None = None) -> None:
        if policy not in POLICIES:
            raise UsageError(f"{policy!r} is not a policy: choose one of {', '.join(POLICIES)}")
        self._policy = POLICIES[policy]
        self._check = None if content_check is None else ContentCheck(content_check)
        self.stores: dict[tuple[str, str], NewestWins] = {}

    def before(self, others: Handler) -> Handler:
        """A handler for these routes that passes any other on."""
        return lambda request, caller: (self if request.path.startswith(ROOT) else others)(request, caller)

    async def __call__(self, request: Request, caller: Caller) -> Response:
        store = self.stores.setdefault((caller.tenant, caller.user), self._policy())
        try:
            match request.method, request.path.removeprefix(ROOT).split("/"):
                case "POST", [""]:
                    return await self._assert(store, request.parse(Assertion))
                case "POST", ["", fact_id, event]:
                    return _change(store, fact_id, event, request.parse(Change))
                case "GET", [""]:
                    return Response({"facts": _served(store, _subject(request))})
                case "DELETE", [""]:
                    store.purge(_subject(request))
                    return Response({"status": "purged"})
        except Rejected as rejection:
            return refusal(409, str(rejection))
        return refusal(404, "no such route")

    async def _assert(self, store: NewestWins, claim: Assertion) -> Response:
        verdict = await self._check.verdict(claim.value) if self._check else "allow"
        if verdict == "reject":
            raise Rejected("content-check")
        store.add(Fact(claim, datetime.now(UTC), tainted=verdict == "taint"))
        return Response({"id": claim.id}, 201)


def _change(store: NewestWins, fact_id: str, event: str, change: Change) -> Response:
    match event:
        case "reinforce":
            store.reinforce(store.find(fact_id), change)
        case "supersede":
            store.supersede(store.find(fact_id), change)
        case "contradict":
            store.contradict(store.find(fact_id), change)
        case "expire":
            store.end(store.find(fact_id), change, "expired")
        case "retract":
            store.end(store.find(fact_id), change, "retracted")
        case _:
            return refusal(404, "no such route")
    return Response({"id": fact_id})


def _subject(request: Request) -> str:
    if not (subjects := parse_qs(request.query).get("subject")):
        raise HttpError(400, "the subject parameter is required")
    return subjects[0]


def _served(store: NewestWins, subject: str) -> list[Json]:
    now = datetime.now(UTC)
    return [
        {
            "id": name,
            "value": fact.claim.value,
            "authority": fact.claim.authority,
            "confidence": fact.claim.confidence,
            "state": fact.state,
            "flags": store.flags(fact, now),
            "superseded_by": fact.superseded_by,
            "contested_with": fact.contested_with,
            "corroborations": fact.corroborations,
        }
        for name, fact in store.facts.items()
        if fact.claim.subject == subject and fact.claim.id == name
    ]
