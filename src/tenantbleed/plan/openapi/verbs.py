"""What each endpoint seems to do, whether its method says so or a word in its path."""

import re
from dataclasses import dataclass
from typing import Literal

from tenantbleed.plan.openapi.description import Endpoint
from tenantbleed.plan.openapi.naming import singular, words

Verb = Literal["create", "read", "search", "update", "delete", "ask", "action"]
Place = tuple[str, ...]  # a path without its verb: singular nouns, and PARAMETER

PARAMETER = "{}"
BILLED = "it may call a model, which is billed"

_VERBS: dict[str, Verb] = {
    **dict.fromkeys(("create", "new", "add", "insert", "upload"), "create"),
    **dict.fromkeys(("get", "info", "show", "retrieve", "fetch", "list", "scroll"), "read"),
    **dict.fromkeys(("search", "query", "find", "recall", "lookup"), "search"),
    **dict.fromkeys(("update", "edit", "patch", "modify"), "update"),
    **dict.fromkeys(("delete", "remove", "destroy"), "delete"),
    **dict.fromkeys(("chat", "ask", "completions", "answer", "responses"), "ask"),
}
_IN_BULK = {"all", "bulk", "batch", "many"}
# A GET with one of these words may change something, in spite of its method.
_ACTS = re.compile(
    r"log(in|out|off)|sign(in|out|up)|reset|purge|clear|wipe|flush|revoke|rotate|refresh|regenerate|reindex"
    r"|rebuild|restart|shutdown|cancel|send|resend|trigger|sync|(un)?subscribe|(de)?activate|confirm|verify"
    r"|approve|accept|callback|authorize|impersonate"
)
_ADMIN = {"admin", "administration", "internal", "debug", "sudo", "superuser", "system", "cluster"}
_SECRETS = {"token", "secret", "password", "credential", "auth", "oauth", "oauth2"}
# Making one of these gives access, sends mail, costs money or makes the service call out.
_FAR_REACHING = {
    *("user", "member", "membership", "collaborator", "account", "tenant", "org", "organization"),
    *("organisation", "company", "role", "permission", "invite", "invitation", "email", "sms", "hook"),
    *("webhook", "mirror", "provider", "integration", "subscription", "payment", "charge", "refund"),
    *("payout", "transfer", "deployment", "key", "apikey", "share", "identity", "snapshot", "backup"),
}


@dataclass(frozen=True, eq=False)
class Route:
    endpoint: Endpoint
    verb: Verb
    place: Place
    parameters: tuple[str, ...]  # the name of each PARAMETER in `place`
    spoken: bool  # a word in the path gave the verb
    caution: str  # why it is sent only if asked for by name, or ""

    @property
    def name(self) -> str:
        return self.endpoint.route

    @property
    def noun(self) -> str:
        return noun_of(self.place)

    @property
    def ends_in_parameter(self) -> bool:
        return self.place[-1:] == (PARAMETER,)


def noun_of(place: Place) -> str:
    return next((part for part in reversed(place) if part != PARAMETER), "")


def route_of(endpoint: Endpoint) -> Route:
    *leading, last = endpoint.path.strip("/").split("/")
    subject, said = _split_verb(last, endpoint.method)
    place: list[str] = []
    for segment in filter(None, (*leading, subject)):
        place += [PARAMETER] * len(re.findall(r"\{[^{}]*\}", segment)) or [singular(segment)]
    verb = _spoken_verb(said, endpoint.method) if said else _implied_verb(endpoint.method, place)
    parameters = tuple(re.findall(r"\{([^{}]*)\}", "/".join((*leading, subject))))
    caution = _caution(endpoint, verb, tuple(place), said)
    return Route(endpoint, verb, tuple(place), parameters, bool(said), caution)


def _split_verb(segment: str, method: str) -> tuple[str, list[str]]:
    """The noun and the verb's words in `notes.info`, `{id}:undo`, `createNote`, `note_add` or `search`."""
    custom = re.fullmatch(r"(.+)[:.]([A-Za-z_]+)", segment)
    is_file_name = custom and method == "GET" and ":" not in segment and custom[2].lower() not in _VERBS
    if custom and not is_file_name:
        return custom[1], words(custom[2])
    said = [] if "{" in segment else words(segment)
    bulk, rest = [word for word in said if word in _IN_BULK], [word for word in said if word not in _IN_BULK]
    for verb, noun in ((rest[:1], rest[1:]), (rest[-1:], rest[:-1])):
        if verb and verb[0] in _VERBS and not (method == "GET" and _VERBS[verb[0]] == "ask"):
            return "_".join(noun), verb + bulk
    return segment, []


def _spoken_verb(said: list[str], method: str) -> Verb:
    first, *rest = [word for word in said if word not in _IN_BULK] or [""]
    verb = _VERBS.get(first, "action")
    if verb in ("read", "search", "ask"):
        return verb if method in ("GET", "POST") else "action"
    # `add_user` is not the creation of what stands before it.
    if rest or method == "GET" or (method == "DELETE" and verb != "delete"):
        return "action"
    return verb


def _implied_verb(method: str, place: list[str]) -> Verb:
    if method not in ("GET", "POST", "PUT", "PATCH", "DELETE"):
        return "action"
    if method in ("GET", "DELETE"):
        return "read" if method == "GET" else "delete"
    return "update" if method == "PATCH" or place[-1:] == [PARAMETER] else "create"


def _caution(endpoint: Endpoint, verb: Verb, place: Place, said: list[str]) -> str:
    spelt = {word for part in place for word in part.split("_")} | set(said)
    noun = noun_of(place).rpartition("_")[2]
    reads = verb in ("read", "search")
    if spelt & _ADMIN or any("admin" in words(tag) for tag in endpoint.tags):
        return "an admin route"
    if spelt & _SECRETS:
        return "it handles credentials"
    if not reads and _IN_BULK & {*said, noun}:
        return "a bulk change"
    if not reads and endpoint.method in ("POST", "PUT") and verb != "delete" and noun in _FAR_REACHING:
        return "it may give access, send mail, cost money or call out"
    if verb == "ask":
        return BILLED
    if verb == "action" or (reads and any(map(_ACTS.fullmatch, {*noun_of(place).split("_"), *said}))):
        return "an action"
    return ""


def collection_of(place: Place) -> Place:
    while place[-1:] == (PARAMETER,):
        place = place[:-1]
    return place
