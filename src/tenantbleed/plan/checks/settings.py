"""Ranges, and keys that depend on each other, outside requests."""

import re
from collections import Counter

from tenantbleed.model.episodes import MOST_ROUNDS
from tenantbleed.plan.checks import syntax
from tenantbleed.plan.placeholders import BODY_KEYS, names_in
from tenantbleed.plan.problems import Key, Problems, suggest
from tenantbleed.plan.schema import LEAST_MAX_RATE, Auth, Load, Plan, TargetSpec

_MILLION = 1_000_000
_RANGES: dict[tuple[str, str], tuple[float, float]] = {
    ("target", "max_response_bytes"): (1, 2**30),
    ("target", "max_pages"): (1, 100_000),
    ("identities", "tenants"): (1, _MILLION),
    ("identities", "users"): (1, _MILLION),
    ("consistency", "attempts"): (1, 100_000),
    ("embedder", "dimensions"): (1, 65_536),
    ("load", "seed"): (0, 2**63 - 1),
    ("load", "workers"): (1, 4096),
    ("load", "episodes"): (1, 10**12),
    ("load", "rate"): (0.001, 100 * _MILLION),
    ("load", "max_rate"): (LEAST_MAX_RATE, 100 * _MILLION),
    ("load", "concurrency"): (1, _MILLION),
    ("load", "max_requests"): (1, 10**15),
    ("load", "pass_ratio"): (0.01, 1),
    ("load", "rounds"): (1, MOST_ROUNDS),
    ("guards", "error_rate"): (0, 1),
    ("thresholds", "error_rate"): (0, 1),
    ("thresholds", "routes"): (0, 1),
}
_NOT_ZERO = (("target", "timeout"), ("guards", "p99"), ("guards", "window"))
_ALGORITHMS = (
    *(f"{family}{bits}" for family in ("HS", "RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)


def check_settings(plan: Plan, problems: Problems) -> None:
    for (section, field), (low, high) in _RANGES.items():
        problems.within((section, field), getattr(getattr(plan, section), field), low, high)
    for section, field in _NOT_ZERO:
        _check_not_zero((section, field), getattr(getattr(plan, section), field), problems)
    for name, limits in plan.thresholds.latency.items():
        for quantile, limit in limits.items():
            _check_not_zero(("thresholds", name, quantile), limit, problems)
    _check_address(plan.target, problems)
    _check_target(plan, problems)
    _check_wording(plan.fixtures.wording, problems)
    _check_load(plan.load, problems)
    _check_embedder(plan, problems)
    _check_known(plan, problems)
    if plan.auth:
        _check_auth(plan.auth, plan.target, problems)
    for pattern in plan.identities.pattern.values():
        problems.add(("identities", "pattern"), syntax.regex_fault(pattern))
    for index, plugin in enumerate(plan.plugins):
        problems.add(("plugins", index), syntax.import_fault(plugin))


def _check_not_zero(key: Key, seconds: float | None, problems: Problems) -> None:
    if seconds == 0:
        problems.add(key, 'is zero. Give a longer time, such as "5s".')


def _check_address(target: TargetSpec, problems: Problems) -> None:
    key = ("target", "url")
    if not target.url:
        if not (target.adapter or target.asgi) and problems.intact(("target", "adapter"), ("target", "asgi")):
            problems.missing(key, 'Add one such as "https://staging.example.com", or an `adapter`.')
    elif names_in(target.url):
        problems.add(key, "has a placeholder. Move it to each operation's path, or to a header.")
    elif re.search("[?#]", target.url):
        problems.add(key, "has a query or a fragment. Move it to each operation's `params`.")
    else:
        problems.add(key, syntax.url_fault(target.url))
    for field in ("adapter", "asgi"):
        if (reference := getattr(target, field)) is not None:
            problems.add(("target", field), syntax.import_fault(reference))
    if target.adapter and target.asgi:
        problems.add(("target", "asgi"), "stands beside `adapter`. Keep one of them.")
    if target.options and not target.adapter and problems.intact(("target", "adapter")):
        problems.add(("target", "options"), "are for an adapter's factory. Add `adapter`, or remove them.")
    if target.proxy:
        problems.add(("target", "proxy"), syntax.url_fault(target.proxy, login=True))


def _check_target(plan: Plan, problems: Problems) -> None:
    target = plan.target
    promised = set(target.isolates).union(*(each.isolates or () for each in plan.resources.values()))
    if problems.intact(("target", "isolates")):
        if not target.isolates:
            problems.add(("target", "isolates"), 'is empty, so nothing would be tested. Write ["tenant"].')
        for boundary in target.filtered:
            if boundary not in promised:
                problems.add(
                    ("target", "filtered"), f"has `{boundary}`, but `isolates` does not. Add it there."
                )
    for field in ("http2", "proxy"):
        if (
            getattr(target, field)
            and target.transport != "httpx"
            and problems.intact(("target", "transport"))
        ):
            problems.add(("target", field), 'needs the other transport. Add transport = "httpx".')
    if target.tls.key and not target.tls.cert:
        problems.add(("target", "tls", "key"), "has no certificate. Add `cert`.")
    if target.request_id_header:
        problems.add(("target", "request_id_header"), syntax.header_name_fault(target.request_id_header))
    for index, route in enumerate(target.public):
        problems.add(("target", "public", index), syntax.request_line_fault(route, absolute=False))


def _check_wording(wording: str | None, problems: Problems) -> None:
    if wording is None:
        return
    key, names = ("fixtures", "wording"), names_in(wording)
    example = 'Write it like "My {topic} locker code is {marker}."'
    if unknown := sorted(names - {"topic", "marker", "word"}):
        problems.add(key, f"has {{{unknown[0][:60]}}}. Use only {{topic}}, {{marker}} and {{word}}.")
    elif "topic" not in names:
        problems.add(key, f"has no {{topic}}, so a search could not find the record. {example}")
    elif not names & {"marker", "word"}:
        problems.add(key, f"has neither {{marker}} nor {{word}}, so a leak would not show. {example}")


def _check_load(load: Load, problems: Problems) -> None:
    if load.metrics is not None:
        address = re.fullmatch(r"(?:[\w.-]*|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", load.metrics)
        if not address or int(address[1]) > 65535:
            problems.add(("load", "metrics"), 'is not HOST:PORT. Write it like "127.0.0.1:9464".')
    if load.pushgateway is not None:
        problems.add(("load", "pushgateway"), syntax.url_fault(load.pushgateway, login=True))
    for name, weight in load.weights.items():
        problems.within(("load", "weights", name), weight, 0, _MILLION)
    for index, stage in enumerate(load.stages):
        key = ("load", "stages", index)
        problems.within((*key, "rate"), stage.rate, 0, 100 * _MILLION)
        problems.within((*key, "concurrency"), stage.concurrency, 0, _MILLION)
        _check_not_zero((*key, "duration"), stage.duration, problems)
        if stage.rate is None and stage.concurrency is None and problems.intact(key):
            problems.add(key, "has no level. Add `rate` or `concurrency`.")


def _check_embedder(plan: Plan, problems: Problems) -> None:
    if plan.embedder.url is not None:
        problems.add(("embedder", "url"), syntax.url_fault(plan.embedder.url))
    elif plan.embedder.model or plan.embedder.api_key:
        problems.add(("embedder", "url"), "is missing, but `model` and `api_key` need it. Add the endpoint.")
    problems.add(("embedder", "api_key"), syntax.header_value_fault(plan.embedder.api_key or ""))


def _check_known(plan: Plan, problems: Problems) -> None:
    counts = Counter(known.fingerprint for known in plan.known)
    for index, known in enumerate(plan.known):
        if not known.reason.strip():
            problems.add(("known", index, "reason"), "is empty. Say why this finding is accepted.")
        if not re.fullmatch(r"[^\s:]+:\S+", known.fingerprint):
            problems.add(("known", index, "fingerprint"), "is not SCENARIO:CODE. Copy it from a report.")
        elif counts[known.fingerprint] > 1:
            problems.add(("known", index, "fingerprint"), "is listed more than once. Keep one.")


def _check_auth(auth: Auth, target: TargetSpec, problems: Problems) -> None:
    ways = [way for way in ("request", "command", "oauth", "jwt") if getattr(auth, way)]
    if len(ways) > 1 or (not ways and problems.intact(("auth",))):
        problems.add(("auth",), f"has {len(ways)} ways to log in. Give one of: request, command, oauth, jwt.")
    if ways and not auth.request:
        for field in ("headers", "params", *BODY_KEYS):
            if getattr(auth, field) and not (auth.oauth and field in ("headers", "params", "form")):
                problems.add(("auth", field), "fits only a login `request`. Remove it.")
    if auth.request and not auth.capture and not target.cookies and problems.intact(("auth",)):
        problems.add(("auth", "capture"), "is missing and cookies are off, so a login gives nothing. Add it.")
    _check_not_zero(("auth", "lifetime"), auth.lifetime, problems)
    if auth.oauth and not auth.oauth.token_url.startswith("/"):
        problems.add(("auth", "oauth", "token_url"), syntax.url_fault(auth.oauth.token_url))
    if auth.jwt:
        _check_not_zero(("auth", "jwt", "lifetime"), auth.jwt.lifetime, problems)
        if auth.jwt.algorithm not in _ALGORITHMS:
            problems.add(("auth", "jwt", "algorithm"), f"unknown. {suggest(auth.jwt.algorithm, _ALGORITHMS)}")
        if not auth.jwt.key and problems.intact(("auth", "jwt")):
            problems.add(("auth", "jwt", "key"), "is empty. Give the signing key, or `key_file`.")
