"""What a route, a GraphQL field or an MCP tool does, and so whether it may be sent.

Each rule asks for a sign that a request is harmless. A request that gives none is an action, and an action
that names no record is withheld.
"""

import re
from dataclasses import dataclass
from typing import Literal

from tenantbleed.plan.openapi import wording as verbs
from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.fillers import RANKS
from tenantbleed.plan.openapi.inputs import STORES, Input, inputs_of
from tenantbleed.plan.openapi.shapes import plain, text
from tenantbleed.plan.openapi.wording import Wording, wording_of
from tenantbleed.plan.openapi.words import singular, word_set, words

Verb = Literal["read", "create", "update", "delete", "action", "ask"]

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "QUERY")
_ASKS = word_set("chat ask completion answer response generate generation run predict invoke converse rag")
_PROMPTS = word_set("message messages prompt input inputs question query")
_TEXTS = word_set("content text body message title name")
_CALLER = re.compile(r"(user|owner|tenant|org|organi[sz]ation|company|account)(id|slug|name)?s?|model")
_SPACES = re.compile(r"(workspace|team)(id|slug|name)?")
_OWN = word_set("me my own self user profile")
_VIEWS = word_set(
    "whoami health healthz ready live ping status feed inbox home dashboard overview timeline calendar tree "
    "all mine current recent latest top popular public private active unread"
)
_LIST_INPUTS = word_set("q query prefix search filter sort page limit offset cursor")
_BULK = word_set("multiple many bulk batch matching")
_ADMIN = word_set(
    "admin administration internal debug sudo superuser system cluster maintenance actuator security"
)
_SETTINGS = word_set(
    "config configs configuration setting settings preferences default defaults flags policy license "
    "instance site"
)
_LOGIN = word_set(
    "login logout logoff signin signout signup register authorize callback impersonate oauth oauth2 sso "
    "password mfa 2fa tfa totp otp"
)
_SECRETS = word_set("token secret credential key apikey")
_ACCOUNTS = word_set("user account me tenant org organization organisation company identity")
_ACCESS = word_set("member membership collaborator role permission access share grant acl")
_FETCHES = word_set("proxy url web crawl scrape unfurl")
_OUTWARD = _FETCHES | word_set(
    "email mail sms invite invitation notify webhook hook pay payment charge refund payout checkout billing "
    "subscription purchase transfer deploy deployment mirror provider integration connection connector "
    "connect external remote backend s3 smtp ldap install plugin backup snapshot"
)
_CONNECTIONS = re.compile(
    r"(^|_)(host|hostname|port|bucket|endpoint|dsn|credentials?|(account|secret|api)_key)$"
)
_BACK_END_GROUP = re.compile(r"(.*/(?!api/)[A-Za-z_-]+/)(s3|gcs|azure|smtp|ldap|sftp)\b")


@dataclass(frozen=True)
class Effect:
    verb: Verb  # an "ask" answers a prompt, which may be billed and remembered
    noun: str
    danger: str = ""  # why only --allow sends it
    # The inputs that say which record is changed. Each required one, and at least one, must hold the id
    # of a record that the run made. An update that has none changes the caller's own settings.
    subjects: tuple[Input, ...] = ()
    grants: bool = False  # it gives somebody access, as a key or a share does


def effect_of(api: Description, endpoint: Endpoint) -> Effect:
    inputs = inputs_of(api, endpoint)
    subjects = _subjects(endpoint, inputs)
    said = wording_of(endpoint, [each.name for each in subjects if each.place == "path"], api.nouns)
    verb = "read" if _reads(endpoint, said, inputs) else _change(api, endpoint, said, inputs, subjects)
    danger = (
        _touches_login(api, verb, said, inputs, subjects)
        or _reaches_outside(endpoint, verb, said, inputs)
        or _makes_connector(api, endpoint, verb, inputs)
        or _reaches_everyone(endpoint, verb, said, subjects)
    )
    if verb == "read" and not (danger or subjects) and _may_be_a_command(api, endpoint, said):
        danger = "nothing but its method says that it only reads"
    grants = verb in ("create", "update") and said.noun in _ACCESS | _SECRETS | _ACCOUNTS
    changes_record = verb in ("update", "delete", "action")
    return Effect(verb, said.noun, danger, subjects if changes_record else (), grants)


def why_withheld(effect: Effect, *, allowed: bool, disposable: bool, deletable: bool = False) -> str:
    """Nothing if the route may be sent. `deletable` says that a route can delete what a create makes."""
    if allowed:
        return ""
    if effect.danger:
        return f"{effect.danger}; --allow would send it"
    if disposable:
        return ""
    if effect.verb == "ask":
        lasting = "it may call a model, which is billed and may remember"
    elif effect.verb == "action":
        lasting = "it is an action, which may not be undone"
    elif effect.grants and (effect.subjects or effect.verb == "create"):
        lasting = "it changes who has access"
    elif effect.verb == "create" and not deletable:
        lasting = "no route deletes what it makes"
    elif effect.verb == "update" and not effect.subjects:
        lasting = "it changes the caller's own settings"
    else:
        return ""
    return f"{lasting}; identities.disposable = true or --allow would send it"


def _subjects(endpoint: Endpoint, inputs: list[Input]) -> tuple[Input, ...]:
    """The caller's own user or tenant is no record of the run's, and nor is a workspace that holds one."""
    about = [singular(word) for word in words(re.sub(r"\{[^{}]*\}|\b(api|v[0-9]+)\b", "", endpoint.path))]
    records, spaces = [], []
    for each in inputs:
        if not each.is_id or each.place in ("header", "cookie") or len(each.path) > 3:
            continue
        name = plain(each.name)
        if name in ("id", "ids", "slug", "name", "uuid", "identifier", "key", "pk"):
            before = re.search(rf"([\w-]+)\W+{re.escape(each.name)}\}}", endpoint.path)
            name = plain(singular(before[1])) if before else "".join(about[:1]).replace("model", "")
        elif not each.required and {*map(singular, words(each.name))}.isdisjoint((*about, *STORES)):
            continue  # a filter or a link to another record, which leaves open what is changed
        if _SPACES.fullmatch(name):
            spaces.append(each)
        elif _CALLER.fullmatch(name) and not (name == "model" and each.place == "path"):
            continue
        elif each.required or each.path[1:] in ((), (0,)) or endpoint.graphql:
            records.append(each)
    return tuple(records if any(each.required for each in records) else spaces + records)


def _reads(endpoint: Endpoint, said: Wording, inputs: list[Input]) -> bool:
    """A read gives a sign that it reads, and none that it changes."""
    commands = (each for each in inputs if each.required and each.name in ("action", "op", "cmd", "command"))
    offered = [word for each in commands for choice in each.shape.choices for word in words(text(choice))]
    changes = verbs.CHANGES - ({"subscribe"} if endpoint.streams else set())
    if endpoint.method in _SAFE_METHODS and any(each.name in ("q", "query", "prefix") for each in inputs):
        changes -= verbs.WEAK_ACTS  # as in "Run a search" and "Complete a word"
    if endpoint.hints & {"changes", "creates"} or changes & {*said.stated, *said.further, *offered}:
        return False
    if "dm" in (*said.path, *said.summary) and endpoint.path.endswith("}"):
        return False  # a direct conversation with someone is made by the first look at it
    if (changes & verbs.SURE_CHANGES).intersection(said.last):
        return False
    is_stated = bool(said.stated) or "reads" in endpoint.hints
    if not is_stated and verbs.SURE_CHANGES.intersection(said.path):
        return False
    if endpoint.method in _SAFE_METHODS:
        is_field = not endpoint.path.startswith("/")  # GraphQL keeps its changes apart
        is_vague = said.last[-1:] and said.last[-1] in verbs.WEAK_ACTS and not endpoint.path.endswith("}")
        return is_stated or is_field or not is_vague
    if endpoint.method not in ("POST", "TOOL") or any(each.shape.is_file for each in inputs):
        return False
    if not {"and", "or"}.isdisjoint(said.last):
        return False
    # `POST /messages/read` marks them, and `POST /shopping-list` with a title makes one.
    stores = any(each.required and plain(each.name) in _TEXTS for each in inputs)
    sure = {"get", "search", "query", "find", "lookup", "fetch", "retrieve", "recall"}
    signs = sure if stores else verbs.READS - {"read", "view", "return"}
    leads = len(said.last) > 1 and said.last[0] in verbs.READS
    before_noun = said.path[-2:-1] if "{" not in endpoint.path else []
    return is_stated or leads or bool(signs.intersection(said.last[-1:]) or sure.intersection(before_noun))


def _may_be_a_command(api: Description, endpoint: Endpoint, said: Wording) -> bool:
    """No list has every verb, so a GET such as `/tidy` must show that it names a thing or gives data."""
    if endpoint.method != "GET" or endpoint.path.endswith("}"):
        return False
    if "empty" in endpoint.hints:
        return True
    reads = verbs.READS | verbs.LOOKS
    if said.stated or reads.intersection(map(singular, said.summary[:1])):
        return False
    if verbs.ARTICLES.intersection(said.summary[1:2]):
        return True  # as in "Tidy the notes"
    word, reply = "".join(said.last[-1:]), api.schemas.shape(endpoint.reply)
    if not word or singular(word) != word or verbs.NOUN_ENDING.search(word):
        return False
    others = (each.path for each in api.endpoints if each is not endpoint)
    is_thing = any(f"{each}/".startswith(f"{endpoint.path.rstrip('/')}/") for each in others)
    parts = [reply, *map(api.schemas.shape, reply.properties.values())]
    gives_data = len(reply.properties) > 2 or any(each.kind == "array" or each.is_file for each in parts)
    is_asked = any(each.name in _LIST_INPUTS for each in endpoint.parameters)
    things = reads | api.nouns | _OWN | _ACCOUNTS | _SETTINGS | _VIEWS
    return not (is_thing or gives_data or is_asked or endpoint.streams or word in things)


def _change(
    api: Description, endpoint: Endpoint, said: Wording, inputs: list[Input], subjects: tuple[Input, ...]
) -> Verb:
    method, path = endpoint.method, endpoint.path.rstrip("/")
    spoken = {*said.stated, *said.last, *verbs.SURE_CHANGES.intersection(said.path)}
    fields = {plain(each.name) for each in inputs if len(each.path) == 1 and each.place == "body"}
    stores = any(each.required and plain(each.name) in _TEXTS for each in inputs)
    named = [each for each in subjects if each.required and each.place != "path"]
    if not {"and", "or"}.isdisjoint(said.last) and not spoken & (verbs.CREATES | verbs.UPDATES):
        return "action"
    if method == "DELETE" or (spoken & verbs.DELETES and method not in _SAFE_METHODS):
        return "delete"
    if method in _SAFE_METHODS or spoken & verbs.SWEEPS:
        return "action"
    is_update = method == "PATCH" or bool(spoken & verbs.UPDATES - {"set", "change"})
    if not is_update and method != "PUT" and _asks(said, fields):
        return "ask"
    if "send" in spoken and stores:
        return "create"
    if spoken & verbs.ACTS:
        return "action"
    if is_update or {"set", "change"} & {*said.stated, *said.last[:1]}:
        return "update"
    if method == "PUT":
        # With the key in its body and no word for an update, a PUT is how a store takes a new item.
        is_keyed = named and not any(each.place == "path" for each in subjects)
        return "create" if is_keyed else "action" if spoken & verbs.WEAK_ACTS else "update"
    is_inside = any(each.place == "path" for each in subjects)
    if is_inside and not fields & _TEXTS and any(said.noun in map(singular, words(e.name)) for e in named):
        return "action"  # it attaches a record that is already there, as `POST /albums/{id}/photos` may
    if spoken & verbs.CREATES:
        return "create"
    if spoken & verbs.WEAK_ACTS:
        return "create" if stores and not subjects else "action"
    if named and ({"bulk", "batch"} & {*said.last} or any(each.path[-1] == 0 for each in named)):
        return "action"
    if path.endswith("}"):
        return "update" if fields else "action"
    is_collection = singular("".join(said.last[-1:])) in api.nouns or "".join(said.last).endswith("s")
    # Some services answer an action with 201 too, so that status alone is no sign of a create.
    takes_record = endpoint.body.schema is not None or "creates" in endpoint.hints
    return "create" if (is_collection and takes_record) or fields & _TEXTS else "action"


def _asks(said: Wording, fields: set[str]) -> bool:
    if "model" in fields and fields & {"messages", "prompt"}:
        return True
    if fields & _PROMPTS:
        return not _ASKS.isdisjoint(map(singular, said.path[-2:])) and said.noun != "message"
    # A body that the description leaves open may take a prompt too. "Create a chat" only starts one.
    is_named = said.last[-1:] in (["chat"], ["ask"], ["completions"], ["responses"])
    return (
        is_named and fields <= {"text", "content"} and not ("create" in said.stated and said.noun == "chat")
    )


def _reaches_outside(endpoint: Endpoint, verb: Verb, said: Wording, inputs: list[Input]) -> str:
    path = {*map(singular, said.path)}
    if verb == "read":
        named = path & _FETCHES | {"proxy"}.intersection(said.summary)
        # To post to `/checks/connection` is to have the service try one.
        named |= {"connection", "connect"}.intersection(said.last if endpoint.method == "POST" else ())
    else:
        named = path & _OUTWARD | {"email", "mail", "mailed", "sms", "proxy"}.intersection(said.summary)
        is_message = "message" in path or verb in ("create", "ask")
        named |= {"send"}.intersection(() if is_message else (*said.path, *said.stated))
        is_export = any(each.is_id and each.required and each.path[-1:] == (0,) for each in inputs)
        named |= {"pull", "push", *["download"] * (not is_export)}.intersection(said.last)
        named |= {"mcp"} if path >= {"mcp", "server"} else set()  # the service starts or calls such a server
    if named:
        return f"it may make the service connect elsewhere (`{min(named)}`)"
    if "outward" in endpoint.hints:
        return "its hints say that it reaches outside the service"
    required = [each for each in inputs if each.required and each.place not in ("header", "cookie")]
    # A flag such as `notify` that is on by default acts though it is left out.
    preset = [each for each in inputs if text(each.shape.rules.get("default")) == "true"]
    if reason := next((each.outward for each in (*required, *preset) if each.outward), ""):
        return f"it may make the service connect elsewhere: {reason}"
    if code := next((e.name for e in required if plain(e.name) in ("sql", "script", "cmd", "shell")), ""):
        return f"it runs what `{code}` holds"
    takes_model = any(each.path == ("model",) or each.shape.is_file for each in inputs)
    names_model = takes_model and "model" in (*said.summary, said.noun)
    return "it changes a model that all callers share" if names_model and verb not in ("read", "ask") else ""


def _makes_connector(api: Description, endpoint: Endpoint, verb: Verb, inputs: list[Input]) -> str:
    """Where a connection's fields are left out, the service connects with defaults of its own."""
    if verb not in ("create", "action"):
        return ""
    for name in (each.name for each in inputs if each.place == "body" and len(each.path) == 1):
        if name.lower() in ("url", "uri") or _CONNECTIONS.search("_".join(words(name))):
            return f"it may set up a connection, since it takes `{name}`"
    # What stands beside /storages/s3 is a back end too.
    groups = (_BACK_END_GROUP.match(each.path) for each in api.endpoints)
    group = next((each[1] for each in groups if each and endpoint.path.startswith(each[1])), "")
    return group and f"it may set up a connection, as other routes under {group} do"


def _touches_login(
    api: Description, verb: Verb, said: Wording, inputs: list[Input], subjects: tuple[Input, ...]
) -> str:
    path, head = {*map(singular, said.path)}, {*map(singular, said.head)}
    joined = {"".join(said.path[at : at + 2]) for at in range(len(said.path))}  # as in `sign-out`
    # To ask for a token is often to make one, which ends the one before.
    is_singleton = said.noun in _SECRETS and said.noun in said.last and (verb == "read" or not subjects)
    if (path | joined) & _LOGIN or is_singleton:
        return "it may end or change the login in use"
    takes_login = any(plain(each.name) in ("username", "login", "handle", "role") for each in inputs)
    is_profile = verb == "update" and said.noun in ("me", "profile") and not takes_login
    if verb in ("read", "ask") or is_profile:
        return ""
    is_record = said.noun in api.nouns - _ACCOUNTS - _SECRETS - {"session"}
    if (head & {"auth", "authentication"} and not is_record) or (said.noun in _ACCOUNTS and not subjects):
        return "it may change an account or the login in use"
    if said.noun in (_ACCESS - {"share", "access"}) & head and not subjects:
        return "it changes what accounts may do"
    return ""


def _reaches_everyone(endpoint: Endpoint, verb: Verb, said: Wording, subjects: tuple[Input, ...]) -> str:
    path = {*map(singular, said.path)}
    if path & _ADMIN or any("admin" in words(tag) for tag in endpoint.tags):
        return "it is an admin route"
    if verb in ("read", "ask"):
        return ""
    # A required id confines a route only if the route is about that record, as `clear_thread(thread_id)` is.
    about = path - {"id", *map(singular, _SETTINGS)}
    is_confined = any(each.required and about & {*map(singular, words(each.name))} for each in subjects)
    is_own = verb == "update" and bool(path & _OWN) and "default" not in path
    if "global" in path or (_SETTINGS.intersection(said.head) and not (is_confined or is_own)):
        return "it may change site-wide settings"
    if verb == "create" and said.summary[:1] == ["register"]:
        return "it may add to a registry that all callers share"
    if (RANKS | {"activate"}).intersection(said.last[-1:]) and subjects:
        return "it takes a rank, such as the default, from another record"
    in_path = any(each.place == "path" for each in subjects)
    sweeping = verbs.SWEEPS | {"all", "everything"}
    sweeps = sweeping.intersection(said.head if in_path else (*said.path, *said.stated, *said.summary[:3]))
    # A route for many records is confined by a list of ids or by a parent, and not by one id in its body.
    is_bulk = verb != "create" and not _BULK.isdisjoint((*said.path, *said.summary))
    is_open = is_bulk and not (in_path or is_confined or any(e.required and 0 in e.path for e in subjects))
    if is_open or (sweeps and not is_confined) or not (subjects or is_own or verb == "create"):
        return "it names no record, and may change many"
    return ""
