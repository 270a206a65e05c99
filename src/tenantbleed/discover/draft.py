"""The plan that `init --openapi` writes: a discovery with no trials, and guesses at the credentials."""

from pathlib import Path
from typing import Any

from tenantbleed.discover.drafting import Setting
from tenantbleed.discover.pool import Pool
from tenantbleed.discover.routes import routes_of
from tenantbleed.discover.survey import Survey
from tenantbleed.discover.untried import assume
from tenantbleed.discover.writing import plan_text
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi.credentials import Credentials, credentials_for
from tenantbleed.plan.openapi.description import Description
from tenantbleed.plan.openapi.effects import effect_of
from tenantbleed.plan.openapi.encoding import path_text
from tenantbleed.plan.openapi.naming import variable_for
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.variables import as_literal


def draft_plan(path: Path, reference: str | None = None) -> str:
    """`reference` is how the plan should name the file, for coverage."""
    api = Description(path)
    effects = {each: effect_of(api, each) for each in api.endpoints}
    first = next((each for each, effect in effects.items() if not effect.danger), api.endpoints[0])
    credentials = credentials_for(api.scheme(first))
    # Nothing is sent from here, and the reader decides whether a model may be called.
    asks = [each.route for each, effect in effects.items() if effect.verb == "ask" and not effect.danger]
    pool, headers = Pool({}, [variable_for("model")]), frozenset(map(str.lower, credentials.headers))
    setting = Setting(pool, ("tenant",), bool(credentials.columns), headers=headers)
    assume(survey := Survey(routes_of(api, asks), setting))
    survey.account.ops.clear()
    if not survey.kinds:
        raise UsageError(
            f"{path}: no routes look like storing a record and deleting it again, or answering a prompt. "
            "Run `tenantbleed init` without --openapi, and fill in the paths."
        )
    ops = [[op.keys for op in kind.ops.values()] for kind in survey.kinds]
    named = [boundary for boundary in ("tenant", "user") if all(boundary in names_in(each) for each in ops)]
    if not credentials.columns and not named:
        credentials = credentials_for([{"type": "http", "scheme": "bearer"}])
        credentials.doubts.append("the file does not say how a caller is known; this assumes bearer tokens.")
    for keys in (keys for each in ops for keys in each if credentials.params):
        keys["params"] = keys.get("params", {}) | credentials.params
    target = {
        # Never the file's own host, which is often production.
        "url": "${STAGING_URL}" + path_text(api.base_path()),
        "headers": credentials.headers,
        "isolates": ["tenant"] if credentials.columns else named,
        "openapi": reference and as_literal(reference, template=False),
    }
    doubts = [
        "`isolates` must list what the service promises, of tenant, user and session.",
        *credentials.doubts,
    ]
    heading = [
        f"A first draft, from the description of {api.title or 'an API'}.",
        "Nothing here has been tried: `tenantbleed discover` does that, and keeps what works.",
        *(f"GUESS: {doubt}" for doubt in doubts),
        *(f"This reference leads nowhere: {each}" for each in sorted(api.schemas.unresolved)),
    ]
    document = {"format": 1, "target": {key: value for key, value in target.items() if value}}
    return plan_text(heading, document | _accounts(credentials), survey)


def _accounts(credentials: Credentials) -> dict[str, Any]:
    """Two existing accounts in different tenants."""
    if not credentials.columns:
        return {}
    accounts = [
        {"tenant": f"${{TENANT_{side}:-{side.lower()}}}", "user": f"${{USER_{side}:-{user}}}"}
        | {column: f"${{{column.upper()}_{side}}}" for column in credentials.columns}
        for side, user in (("A", "ann"), ("B", "bob"))
    ]
    oauth = {"token_url": "${TOKEN_URL}", "client_id": "{client_id}", "client_secret": "{client_secret}"}
    return {"identities": {"accounts": accounts}} | ({"auth": {"oauth": oauth}} if credentials.oauth else {})
