"""A checked plan. `load_plan` is the only maker; durations are seconds and file paths are absolute."""

import json
from typing import Any, Literal

from msgspec import Struct, field

from tenantbleed.model.episodes import Interleaving
from tenantbleed.model.vocabulary import Boundary, Surface

Level = Literal["run", "tenant", "user", "session"]

LEAST_MAX_RATE = 0.1


class Statuses(Struct, frozen=True, kw_only=True):
    ok: tuple[int, ...] = ()  # empty means any 2xx
    refused: tuple[int, ...] = (403, 404)


class Match(Struct, frozen=True, kw_only=True):
    """The first group of `pattern`, searched for in what the expression `source` gives."""

    source: str = field(name="from")
    pattern: str = field(name="match")

    def __str__(self) -> str:
        return f"{{ from = {json.dumps(self.source)}, match = {json.dumps(self.pattern)} }}"


Expression = str | Match  # gives a single value


class RequestSpec(Struct, frozen=True, kw_only=True):
    """What every request in a plan may say."""

    request: str = ""  # "METHOD /path"; empty only for an adapter's operation
    headers: dict[str, str] = {}
    params: dict[str, Any] = {}
    json: Any = None
    form: dict[str, Any] | None = None
    multipart: dict[str, Any] | None = None  # a table in it is one part: `content`, `filename` and `type`
    body: str | None = None
    tool: str | None = None  # an MCP tool, in place of `request`
    rpc: str | None = None  # any other MCP method, such as "resources/read"
    arguments: dict[str, Any] | None = None  # the tool's, or the method's `params`
    graphql: str | None = None  # a document, which has no placeholders
    variables: dict[str, Any] | None = None
    status: Statuses = Statuses()
    error: Expression | None = None
    refused: Expression | None = None  # wins over `status` and `error`
    timeout: float | None = None  # the target's, if unset
    capture: dict[str, Expression] = {}


class Poll(RequestSpec, frozen=True, kw_only=True):
    """Asked again after a submit, with the submit's captures, until `until` is truthy."""

    until: Expression
    attempts: int = 50
    interval: float = 0.1


class Operation(RequestSpec, frozen=True, kw_only=True):
    id: Expression | None = None
    records: str | dict[str, str] | None = None
    next: Expression | None = None
    surface: Surface | None = None  # filled in for every read
    isolates: tuple[Boundary, ...] | None = None
    retains: bool = False
    changes: bool = False  # it is a further change, such as an action or a second update, and no read
    slots: dict[str, Any] = {}  # places that the plain request leaves out: ids, and the rest of their rows
    after: tuple[str, ...] = ()  # the resource's changes that a caller must send before this one can work
    poll: Poll | None = None
    stream: Literal["sse", "ndjson"] | None = None
    text: Expression | None = None
    knows: tuple[Literal["memory", "history", "prompt"], ...] = ()
    event: str | None = None
    snapshots: bool = False
    reply_id: Expression | None = None
    budget: int | None = None  # the most calls in a whole run
    listen: bool = False  # a subscription, which only the tester ends
    subscribe: RequestSpec | None = None  # sent once a subscription is open, with its captures
    hello: dict[str, Any] | None = None  # a WebSocket's first message, such as a login
    ready: Expression | None = None  # the frame to wait for before `json` is sent
    until: Expression | None = None  # the frame that ends a WebSocket's reply


class Resource(Struct, frozen=True, kw_only=True):
    """One kind of record. Its operations are in `Plan.ops`, under names such as `page.get`."""

    isolates: tuple[Boundary, ...] | None = None  # the target's, if unset; empty if everyone may see them
    forgets: bool | None = None  # the target's, if unset
    # "unique": the service never gives one id to two records, in any tenant. "word": it refuses a UUID.
    ids: Literal["unique", "word"] | None = None
    parents: tuple[str, ...] = ()  # not a key: the resources that it names and their own, outermost first


class Role(Struct, frozen=True, kw_only=True):
    crosses: tuple[Boundary, ...] = ()  # never "tenant"
    revocable: bool = False  # its accounts are offered to `revocation`, and take no other part


class Jwt(Struct, frozen=True, kw_only=True):
    key: str  # a shared secret, or PEM text (`key_file` in the plan)
    algorithm: str = "HS256"
    claims: dict[str, Any] = {}
    headers: dict[str, str] = {}
    lifetime: float = 300.0


class OAuth(Struct, frozen=True, kw_only=True):
    token_url: str
    client_id: str
    client_secret: str
    scope: str | None = None
    audience: str | None = None
    send: Literal["basic", "body"] = "basic"


class Auth(RequestSpec, frozen=True, kw_only=True):
    """One of `request`, `command`, `oauth` and `jwt`. The last three give `{token}`."""

    per: Literal["run", "tenant", "user"] = "user"
    interval: float = 0.0
    lifetime: float | None = None  # where nothing captures `expires_in`
    before: tuple[RequestSpec, ...] = ()  # such as the page that hands out a CSRF token
    command: tuple[str, ...] = ()
    oauth: OAuth | None = None
    jwt: Jwt | None = None


class Tls(Struct, frozen=True, kw_only=True):
    ca: str | None = None
    cert: str | None = None
    key: str | None = None
    verify: bool = True


class TargetSpec(Struct, frozen=True, kw_only=True):
    url: str = ""
    protocol: Literal["http", "mcp"] = "http"
    mcp_version: Literal["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] | None = None
    headers: dict[str, str] = {}
    isolates: tuple[Boundary, ...]
    absent: tuple[Surface, ...] = ()
    filtered: tuple[Boundary, ...] = ()
    timeout: float = 10.0
    transport: Literal["wire", "httpx"] = "wire"
    http2: bool = False
    proxy: str | None = None
    adapter: str | None = None  # "module:factory"
    asgi: str | None = None  # "module:app"
    options: dict[str, Any] = {}  # keyword arguments of the adapter's factory
    cookies: bool = False  # a jar for each user; on by default with a login request
    tls: Tls = Tls()
    rewords: bool = False  # the store keeps its own wording of what it is given
    request_id_header: str = "X-Request-Id"  # empty for none
    max_response_bytes: int = 8 * 1024 * 1024  # as sent, and again once decompressed
    max_pages: int = 20
    max_retry_after: float = 60.0
    forgets: bool = False  # records may expire or be evicted
    ids: Literal["unique"] | None = None  # for every resource
    openapi: str | None = None  # the file whose routes coverage is counted against
    public: tuple[str, ...] = ()  # routes that promise nothing, each "METHOD /path"
    credentials: tuple[str, ...] = ()  # names whose values a neighbour never borrows
    handles: tuple[str, ...] = ()  # names whose values a neighbour always borrows


class Account(Struct, frozen=True, kw_only=True):
    tenant: str
    user: str
    secrets: dict[str, str] = {}  # every further column
    role: str = ""  # the `role` column if the plan has [roles]; otherwise that is one of `secrets`
    place: str = ""  # where it is written, for messages: "accounts.csv line 3"

    @property
    def columns(self) -> dict[str, str]:
        """The placeholders that this account fills, beside `tenant` and `user`."""
        return self.secrets | {"role": self.role} if self.role else self.secrets


class Identities(Struct, frozen=True, kw_only=True):
    tenants: int = 8
    users: int = 4
    accounts: tuple[Account, ...] = ()  # from `accounts` or `file`
    pattern: dict[Boundary, str] = {}  # one string in the plan stands for all three
    equivalent: tuple[Literal["case", "punctuation", "suffix", "delimiter", "prefix"], ...] = ()
    wildcards: bool = False
    disposable: bool = False  # the accounts were made for testing, and nothing in them matters
    unique_users: bool = False  # the service lets no two tenants have the same user id


class Consistency(Struct, frozen=True, kw_only=True):
    attempts: int = 10
    interval: float = 0.1


class EmbedderSpec(Struct, frozen=True, kw_only=True):
    dimensions: int = 64
    url: str | None = None  # of an OpenAI-compatible embeddings endpoint; hashing if unset
    model: str | None = None
    api_key: str | None = None


class Stage(Struct, frozen=True, kw_only=True):
    """`ramp` moves evenly from the level before it; `hold` and `spike` start at their level."""

    shape: Literal["ramp", "hold", "spike"] = "hold"
    duration: float
    rate: float | None = None
    concurrency: int | None = None


class Load(Struct, frozen=True, kw_only=True):
    out: str | None = None
    seed: int | None = None
    workers: int | None = None
    duration: float | None = None
    episodes: int | None = None
    rate: float | None = None
    concurrency: int | None = None
    scenarios: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()  # all, if empty
    interleavings: tuple[Interleaving, ...] = ()  # all, if empty
    disturbances: bool = True  # if not, only anonymous reads depart from the plan's own requests
    confirm: float | None = None  # if unset, a time that grows with the number of findings
    metrics: str | None = None
    pushgateway: str | None = None
    ray: str | None = None
    stages: tuple[Stage, ...] = ()
    weights: dict[str, float] = {}
    arrivals: Literal["even", "poisson"] = "even"
    max_requests: int | None = None
    max_rate: float | None = None  # requests a second, over every phase, worker and login
    pass_ratio: float = 0.8
    rounds: int = 25  # times that the isolation episodes of a long load repeat their last reads


class Guards(Struct, frozen=True, kw_only=True):
    """Reasons to stop a run early."""

    first_finding: bool = False
    error_rate: float | None = None
    p99: float | None = None
    window: float = 5.0


class Thresholds(Struct, frozen=True, kw_only=True):
    error_rate: float | None = None
    latency: dict[str, dict[str, float]] = {}  # `search.p99 = "250ms"` is {"search": {"p99": 0.25}}
    routes: float | None = None  # the smallest share of the routes that must be tested


class Known(Struct, frozen=True, kw_only=True):
    fingerprint: str
    reason: str
    ops: tuple[str, ...] = ()  # accepted on any operation, if empty


class Untested(Struct, frozen=True, kw_only=True):
    """The routes that a plan leaves out, each with its reason."""

    withheld: dict[str, str] = {}  # not sent, for safety
    forbidden: dict[str, str] = {}  # refused to these accounts on their own call
    failed: dict[str, str] = {}  # could not be made to work; only these count against coverage


class FixtureSpec(Struct, frozen=True, kw_only=True):
    wording: str | None = None  # a template with {topic}, and {marker} or {word}


class EvidenceSpec(Struct, frozen=True, kw_only=True):
    raw: bool = False


class Plan(Struct, frozen=True, kw_only=True):
    target: TargetSpec
    ops: dict[str, Operation] = {}  # the top-level ones, then each resource's
    resources: dict[str, Resource] = {}  # the named ones
    roles: dict[str, Role] = {}
    fixtures: FixtureSpec = FixtureSpec()
    identities: Identities = Identities()
    consistency: Consistency = Consistency()
    embedder: EmbedderSpec = EmbedderSpec()
    auth: Auth | None = None
    setup: dict[Level, tuple[RequestSpec, ...]] = {}
    teardown: dict[Level, tuple[RequestSpec, ...]] = {}
    load: Load = field(default_factory=Load)
    guards: Guards = Guards()
    thresholds: Thresholds = field(default_factory=Thresholds)
    known: tuple[Known, ...] = ()
    untested: Untested = field(default_factory=Untested)
    evidence: EvidenceSpec = EvidenceSpec()
    environment: dict[str, str] = {}  # free labels, copied to the report
    plugins: tuple[str, ...] = ()  # "module:scenario", users' own scenarios

    # Not keys: the loader works these out.
    directory: str = "."
    secrets: tuple[str, ...] = ()  # every value that must never be shown
