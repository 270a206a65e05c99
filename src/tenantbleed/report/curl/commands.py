"""Each step of a replay file as the arguments of one curl command."""

import re
import shlex
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from tenantbleed.engine.embedder import hash_embedding
from tenantbleed.model.episodes import Step, parent_of
from tenantbleed.model.markers import Mint
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.vocabulary import BOUNDARIES
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.placeholders import fill, headers_of, names_in
from tenantbleed.plan.protocols.websocket import is_websocket
from tenantbleed.plan.schema import Level, Plan
from tenantbleed.report.curl.shell import Encoding, Shell, Unscriptable
from tenantbleed.report.lanes import lane_names, step_texts
from tenantbleed.report.words import plain
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.crossings import placements
from tenantbleed.schedule.naming import Names
from tenantbleed.schedule.population import Population
from tenantbleed.targets.http import prepare

NAMESPACE = "tbzqxjns"  # as long as a real one, since lookalike ids depend on their length
_ORIGIN = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
_NOWHERE = "http://target.invalid"
_LEVELS: tuple[Level, ...] = ("run", "tenant", "user", "session")


def curl_commands(replay: ReplayFile, plan: Plan) -> list[str]:
    """A comment and a command for each step, to read. They judge nothing, and keep no timing."""
    try:
        commands, lines = Commands(replay, plan, Shell(plan.secrets, escapes=False)), []
    except Unscriptable:
        return []
    for number, (step, text) in enumerate(zip(replay.steps, step_texts(replay), strict=True), 1):
        lines.append(f"# {number}. {plain(text)}" + (" (in an overlap)" if step.overlap else ""))
        try:
            lines.append(f"curl {' '.join(commands.arguments(step))}")
        except Unscriptable as why:
            lines.append(f"#    Not shown: {plain(str(why))}.")
        if step.expect == "store" and step.op in plan.ops:
            captured = commands.captures(step.fixture or 0, step.op).items()
            lines += [f"#    Set {variable} to its {plain(name)}." for name, variable in captured]
    return lines


class Commands:
    def __init__(self, replay: ReplayFile, plan: Plan, shell: Shell) -> None:
        if plan.target.adapter or plan.target.asgi or plan.target.protocol == "mcp":
            raise Unscriptable("its requests are not plain HTTP")
        self._replay, self._plan, self._shell = replay, plan, shell
        self.abilities = Abilities(plan)
        population = Population(self.abilities)
        if population.accounts and not all(map(population.holds, replay.cast)):
            raise Unscriptable("the plan lacks an account that it needs")
        names = Names(plan.identities, population, NAMESPACE)
        self._ids = [names.ids(principal, 0) for principal in replay.cast]
        self.binding = Binding(replay.episode(), 0, names, Mint(b"curl"), self.abilities)
        self._given = _given_names(self.abilities)
        if "tenant" in self._given and any(each.tenant_id or each.user_id for each in replay.cast):
            raise Unscriptable("it needs credentials for lookalike ids")

    def captures(self, fixture: int, write: str) -> dict[str, str]:
        """The variable for each id that the write's reply gives, by its placeholder."""
        op = self._plan.ops[write]
        names = [*(["id"] if op.id else []), *op.capture]
        return {name: f"id{fixture + 1}" + (f"_{turn}" if turn else "") for turn, name in enumerate(names)}

    def arguments(self, step: Step) -> list[str]:
        op, shell = self._plan.ops.get(step.op), self._shell
        if op is None or is_websocket(op):
            raise Unscriptable(f"{step.op} is not a plain HTTP operation of the plan's")
        values, placed = self._values(step)
        unsent = self._caller(step.actor).keys() if step.disturbance == "anonymous" else set()
        host = urlsplit(self._plan.target.url).hostname or _NOWHERE
        headers = {
            name: shell.asked(name, f"the {name} header") if "." in host and host in value else value
            for name, value in headers_of(op, self._plan.target).items()
            if not names_in([name, value]) & unsent
        }
        method, _, location = op.request.strip().partition(" ")
        url = self._plan.target.url
        if _ORIGIN.match(location := location.strip()):
            base = shell.asked(f"{step.op}_URL", f"the scheme, host and port of {step.op}")
            location, url = _ORIGIN.sub(_NOWHERE, location, count=1), _NOWHERE
        elif names_in(url) or "?" in url:
            base, url = (
                shell.asked("URL", "the service's scheme, host and port"),
                _ORIGIN.sub(_NOWHERE, url, 1),
            )
        else:
            base, url = shell.asked("URL", "the service's address, as in target.url"), _NOWHERE
        request = replace(op, request=f"{method} {location}", headers=headers)
        target = replace(self._plan.target, url=url)
        if (sent := prepare(request, target, values, target_headers=False, placed=placed)) is None:
            raise Unscriptable(f"{step.op} needs a value that only a run has")
        path = shell.word(sent.url.removeprefix(_NOWHERE), "url", f"the URL of {step.op}")
        verb = "--head" if sent.method == "HEAD" else f"-X {shlex.quote(sent.method)}"
        arguments = [f"{verb} --url {shell.word(base)}{path}"]
        for name, value in sent.headers:
            line = f"{name}: {value}" if value else f"{name};"  # "Name:" would tell curl to leave it out
            arguments.append(f"-H {shell.word(line, 'raw', f'the {name} header')}")
        auth = self._plan.auth
        is_by_cookie = auth and not self.abilities.ops[step.op].names & auth.capture.keys()
        if auth and auth.request and is_by_cookie and target.cookies and not unsent:
            arguments.append("-H " + shell.word(f"Cookie: {self._asked(step.actor, 'cookies', auth.per)}"))
        if sent.body is not None:
            kind = "".join(value for name, value in sent.headers if name.lower() == "content-type").split(
                ";"
            )[0]
            encoding: Encoding = "json" if "json" in kind else "url" if "urlencoded" in kind else "raw"
            arguments.append(
                f"--data-raw {shell.word(sent.body.decode(), encoding, f'the body of {step.op}')}"
            )
        return arguments

    def _values(self, step: Step) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values of the step's placeholders, and what goes into single slots over them."""
        if step.claims or "cursor" in step.borrows:
            raise Unscriptable("it sends values from an earlier reply to the owner")
        op, fixtures = self.abilities.ops[step.op], self._replay.fixtures
        values, caller = self.binding.values(step, op), self._caller(step.actor)
        fixture = None if step.fixture is None else fixtures[step.fixture]
        owner = self._caller(fixture.lender) if fixture else caller
        if "scoped_session" in values:
            values["scoped_session"] = caller["session"]
        if "vector" in op.names:
            text = values.get("content") or values["query"]
            values["vector"] = hash_embedding(text, self._plan.embedder.dimensions)
        if "uuid" in op.names:
            values["uuid"] = self._shell.fresh(
                f"uuid{step.actor}_{step.op.encode().hex()}_{step.fixture}", "uuid"
            )
        for resource in op.parents:
            holder = fixture.lender if fixture and resource in step.borrows else step.actor
            is_itself = fixture and fixture.resource == resource
            parent = step.fixture if is_itself else parent_of(self.binding.episode, holder, resource)
            values |= {f"{resource}.{name}": value for name, value in self._ids_of(parent).items()}
        if fixture and fixture.resource == op.resource and step.expect != "store":
            values |= self._ids_of(step.fixture)
        naming = {name for name in op.names if resource_of(name) in op.parents}
        if any(name not in values for name in naming | (set() if step.expect == "store" else op.naming)):
            raise Unscriptable(f"{step.op} needs an id that no earlier step gives")
        values |= {f"owner.{name}": value for name, value in (owner if step.via_owner else caller).items()}
        values |= caller
        placed = {}
        for each in placements(self.abilities, self.binding.episode, step):
            lent = self._caller(each.lender)
            for prefix, record in each.records.items():
                lent |= {qualified(prefix, name): value for name, value in self._ids_of(record).items()}
            placed[each.slot] = fill(each.template, values | lent)
        borrowed = step.borrows if step.borrows_in == "both" else ()
        return values | {name: owner[name] for name in borrowed if name in owner}, placed

    def _ids_of(self, fixture: int | None) -> dict[str, str]:
        if fixture is not None and self._replay.fixtures[fixture].exists:
            return {"id": self._shell.variable(f"existing{fixture + 1}")}
        for step in self._replay.steps:
            if fixture is not None and step.carries == fixture and step.expect == "revise":
                return self._ids_of(step.fixture) if step.fixture != fixture else {}
            if fixture is not None and step.carries == fixture and step.expect == "store":
                picked = (
                    {"id": self.binding.own_id(fixture)} if "id" in self.abilities.ops[step.op].names else {}
                )
                given = self.captures(fixture, step.op).items()
                return picked | {name: self._shell.variable(variable) for name, variable in given}
        return {}

    def _caller(self, actor: int) -> dict[str, Any]:
        values: dict[str, Any] = {"run": NAMESPACE, **dict(zip(BOUNDARIES, self._ids[actor], strict=True))}
        for name, level in self._given.items():
            if level != "session" or values["session"] is not None:
                values[name] = self._asked(actor, name, level)
        return values

    def _asked(self, actor: int, name: str, level: Level) -> str:
        if level == "run":
            return self._shell.asked(name, f"the value of {{{name}}}")
        # Actors in one tenant share its variables, under the first one's letter.
        depth, lanes = _LEVELS.index(level), lane_names(self._replay).items()
        alike = (letter for other, letter in lanes if self._ids[other][:depth] == self._ids[actor][:depth])
        who = next(alike, f"OWNER{actor}")
        return self._shell.asked(f"{who}_{name}", f"the value of {{{name}}} for {who}")


def _given_names(abilities: Abilities) -> dict[str, Level]:
    """The placeholders that must come from the environment, and whose each is."""
    plan = abilities.plan
    given: dict[str, Level] = {name: level for level in _LEVELS for name in abilities.captures(level)}
    for account in plan.identities.accounts:
        given |= dict.fromkeys(account.secrets, "user")
    if auth := plan.auth:
        captures = [name for step in (auth, *auth.before) for name in step.capture]
        given |= dict.fromkeys([*captures, "token"], auth.per)
    # Credentials and set-up belong to callers that exist, so their ids must be given too.
    if plan.identities.accounts or (auth and auth.per != "run") or plan.setup.keys() - {"run"}:
        given |= {"tenant": "tenant", "user": "user"}
    return given | ({"session": "session"} if plan.setup.get("session") else {})
