"""A POSIX shell script for a finding whose marker shows in a reply to requests that take turns.

The script only creates and reads, and then deletes what a read by id shows to be its own.
"""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import takewhile
from math import ceil
from typing import Any

import jmespath

from tenantbleed.model.episodes import Step
from tenantbleed.model.findings import Example
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.model.secrets import mask
from tenantbleed.plan import schema
from tenantbleed.plan.placeholders import templates_of
from tenantbleed.report.curl.commands import NAMESPACE, Commands
from tenantbleed.report.curl.shell import Shell, Unscriptable
from tenantbleed.report.lanes import diagram_for, step_texts
from tenantbleed.report.words import plain
from tenantbleed.scenarios.catalogue import KINDS

_FRESH_LETTERS = 8  # of a made-up word: as many as {prefix} sends
_UNREAD_ENCODINGS = ("base64", "hex", "escaped")


def curl_script(replay: ReplayFile, plan: schema.Plan, examples: Sequence[Example]) -> str:
    """Raises Unscriptable where a script could pass a faulty service, or change another's record."""
    seen = [each.evidence for each in examples if each.source is None]
    if not any(each.marker and each.encoding not in _UNREAD_ENCODINGS for each in seen):
        raise Unscriptable("no reply to its own steps showed a plain marker")
    if replay.shows_at is None or not replay.has_failed:
        raise Unscriptable("it has not been seen to reproduce")
    script = "\n".join(_Script(replay, replay.shows_at, plan).lines()) + "\n"
    if mask(script, plan.secrets) != script:
        raise Unscriptable("it would hold one of the plan's secrets")
    return script


class _Script:
    def __init__(self, replay: ReplayFile, shows_at: int, plan: schema.Plan) -> None:
        self._replay, self._plan, self._shell = replay, plan, Shell(plan.secrets, escapes=True)
        self._commands = Commands(replay, plan, self._shell)
        self._shown = shown = replay.steps[shows_at]
        # The owner's own call, which is a crossing's control, may come after it.
        later = takewhile(lambda s: (s.op, s.expect) == (shown.op, "nothing"), replay.steps[shows_at + 1 :])
        self._steps = (*replay.steps[: shows_at + 1], *later)
        self._functions: list[str] = []
        self._check_steps()
        self._make_fresh()
        self._signs = self._owners_signs()
        owners = [s for s in self._steps if s.actor != self._shown.actor and s.expect in ("find", "nothing")]
        if not (self._signs and owners):
            raise Unscriptable("its steps do not show the owner finding its marker first")
        self._control = next((step for step in owners if step.expect == "find"), owners[-1])

    def _check_steps(self) -> None:
        fixtures = self._replay.fixtures
        if self._replay.background or any(s.overlap or s.connection is not None for s in self._steps):
            raise Unscriptable("its requests must overlap, or share a connection")
        for step in self._steps:
            op, fixture = self._plan.ops.get(step.op), fixtures[step.fixture or 0] if fixtures else None
            is_altered = step.rounds > 1 or step.disturbance not in (None, "anonymous")
            if op is None or op.poll or op.listen or is_altered:
                raise Unscriptable(f"{step.op} is more than one plain request there")
            is_plain = fixture and not (fixture.shares or step.borrows or step.via_owner or step.slot)
            is_read = op.surface and step.expect in ("find", "probe", "nothing")
            if not (is_read or (step.kind == "write" and step.expect == "store" and is_plain)):
                raise Unscriptable(f"a script does not send {step.op}, which could change another's record")

    def _owners_signs(self) -> list[str]:
        """Those of the records that are promised to be kept from the last step's sender."""
        boundary, fixtures = KINDS[self._replay.code].boundary, self._replay.fixtures
        stored = {s.carries for s in self._steps if s.actor != self._shown.actor and s.carries is not None}
        if self._shown.fixture in stored and not self._shown.compares:
            return [self._sign(self._shown.fixture or 0)]
        promised = (
            n for n in sorted(stored) if boundary in self._commands.abilities.of(fixtures[n].resource).promise
        )
        return [self._sign(number) for number in promised]

    def _make_fresh(self) -> None:
        shell, binding, letters = self._shell, self._commands.binding, f"random a-z {_FRESH_LETTERS}"
        shell.fresh("run", "echo tb$(random a-z 6)", NAMESPACE)
        for number, fixture in enumerate(self._replay.fixtures):
            marker, word = binding.token(number), binding.word(number, "text")[:_FRESH_LETTERS]
            shell.fresh(f"marker{number + 1}", f"echo {marker[:6]}$(random 0-9a-f {len(marker) - 6})", marker)
            shell.fresh(f"topic{abs(fixture.topic) + 1}", letters, binding.topic_of(number).words[0])
            shell.fresh(f"title{number + 1}", letters, binding.word(number, "title")[:_FRESH_LETTERS])
            shell.fresh(f"text{number + 1}", letters, word)
            shell.fresh(f"Text{number + 1}", f'echo "$text{number + 1}"', word.capitalize())
            key = binding.own_id(number)
            shell.fresh(f"key{number + 1}", "uuid" if "-" in key else "echo a$(random 0-9a-f 31)", key)

    def lines(self) -> Iterator[str]:
        main = [line for index in range(len(self._steps)) for line in self._step(index)]
        stores = [(number, step) for number, step in enumerate(self._steps, 1) if step.expect == "store"]
        removals = [self._removal(number, step) for number, step in reversed(stores)]  # children go first
        shell, target = self._shell, self._plan.target
        yield f"#!/bin/sh\n# {plain(self._replay.fingerprint)}, with fresh data. Made by tenantbleed."
        yield "# Exit 1 if it shows, 0 if it does not, 2 if something is not set, 3 if nothing was proved."
        for lane in diagram_for(self._replay, self._plan).lanes:
            yield f"#   {lane.name} is {plain(lane.relation)}"
        yield files("tenantbleed.report.curl").joinpath("functions.sh").read_text()
        yield from (f'need {name} "${{{name}:-}}" {_say(meaning)}' for name, meaning in shell.needs.items())
        yield '[ -z "$unready" ] || exit 2'
        yield from (f"{name}=${{{name}%/}}" for name in shell.needs if name.endswith("_URL"))
        options = f"--max-time {target.timeout:g}" + ("" if target.tls.verify else " --insecure")
        yield f'options="{options}{"" if target.proxy else " --noproxy *"} ${{TENANTBLEED_CURL_OPTIONS:-}}"'
        yield f"attempts={self._plan.consistency.attempts} interval={self._plan.consistency.interval:g}"
        yield from (f"{name}={value}" for name, value in shell.assignments.items())
        yield from ("", *self._functions, "clean_up() {", *removals, '  rm -rf "$work"', "}")
        yield "work=$(mktemp -d) || exit 2\ntrap clean_up EXIT\ntrap 'give_up interrupted' HUP INT TERM"
        yield from (*main, "echo 'PASS: it did not show this time'")

    def _define(self, name: str, step: Step) -> str:
        """Defines the function that sends the step. Its reply is kept under the same name."""
        arguments, header = self._commands.arguments(step), self._plan.target.request_id_header
        if header and not step.unmarked and step.actor != self._shown.actor:
            marked = f"{header}: {self._shell.fresh('request', 'random a-z 24')}-"
            arguments.append(f'-H {self._shell.word(marked)}"$(random a-z 6)"')
        self._functions.append(f"{name}() {{\n  send {name} " + " \\\n    ".join(arguments) + "\n}")
        return name

    def _step(self, index: int) -> Iterator[str]:
        step, number = self._steps[index], index + 1
        name, op = self._define(f"step{number}", step), self._plan.ops[step.op]
        failed = f'give_up "step {number} got status $(status {name})"'
        yield f"\nprintf '%s\\n' {_say(f'{number}. {step_texts(self._replay)[index]}')}"
        yield from [f"sleep {ceil(step.age)}"] * bool(step.age) + ["poll false"] * step.settle
        if step.expect == "find" or step is self._control:
            signs = [self._sign(step.fixture or 0)] if step.expect == "find" else self._signs
            yield f"check() {{ {name}; {_has(name, op, signs)}; }}"
            yield f"poll check || give_up 'the owner never got its own marker at step {number}'"
            return
        yield name
        if step.expect == "store":
            yield f"answered {name} {_statuses(op)} || {failed}"
            for capture, variable in self._commands.captures(step.fixture or 0, step.op).items():
                source = op.capture.get(capture) or op.id or ""
                yield f"{variable}=$({_extraction(name, source)})"
                yield f'[ -n "${variable}" ] || give_up {_say(f"step {number} gave no {capture}")}'
                yield f"{variable}_json=$({_extraction(name, source, 'json')})"
            is_ours = self._is_ours(f"read{number}", step)
            yield f"ours{number}() {{ {is_ours or 'false'}; }}"
            if self._commands.abilities.of(resource_of(step.op)).children:
                if not is_ours:
                    raise Unscriptable(f"no read by id can show whose record {step.op} gives")
                yield f"poll ours{number} || give_up 'the record of step {number} is not shown to be ours'"
        elif step is self._shown:
            signs = [*self._signs, *['"$request"'] * ("request" in self._shell.assignments)]
            yield f"if {_has(name, op, signs)}; then found {number}; fi"
            # Unless the request names another's record, a 403 more likely says that a credential is wrong.
            traits = self._commands.abilities.ops[step.op]
            may_be_refused = traits.by_id or step.borrows or step.via_owner or step.slot or step.disturbance
            refusals = [*op.status.refused, 400, 403, 404, 422] if may_be_refused else []
            yield f"answered {name} {_statuses(op, *refusals, *[401] * bool(step.disturbance))} || {failed}"
            if op.next:
                yield f"case $({_extraction(name, op.next)}) in ''|false) ;; *) give_up 'more pages' ;; esac"
            elif traits.pages and self._plan.identities.accounts:
                raise Unscriptable("the record might only be on a later page")

    def _sign(self, fixture: int) -> str:
        """The record's marker, or else a made-up word of its text or title."""
        store = next((step for step in self._steps if step.carries == fixture), None)
        if store is None:
            raise Unscriptable("what leaked was written outside its own steps")
        binding, names = self._commands.binding, self._commands.abilities.ops[store.op].names
        text = binding.content(fixture) if names & {"content", "query"} else binding.title(fixture)
        signs = (binding.token(fixture), binding.word(fixture, "text"), text.split()[0])
        return self._shell.word(next(sign for sign in signs if sign in text.lower()))

    def _is_ours(self, name: str, store: Step) -> str:
        """A test that the write's id names a record with only the script's text. Empty if there is none."""
        fixture, abilities = store.fixture or 0, self._commands.abilities
        get = abilities.ops.get(qualified(abilities.ops[store.op].resource, "get"))
        if get is None or not get.by_id:
            return ""
        self._define(name, Step(store.actor, get.name, "find", fixture, unmarked=True))
        values = self._commands.binding.values(store, abilities.ops[store.op])
        written = [values, templates_of(self._plan.ops[store.op], headers=False)]
        texts = self._shell.word(json.dumps(written, default=str, ensure_ascii=False))
        return f"{name}; only_ours {name} {self._sign(fixture)} {texts}"

    def _removal(self, number: int, store: Step) -> str:
        abilities, fixture = self._commands.abilities, store.fixture or 0
        resource = abilities.of(abilities.ops[store.op].resource)
        delete, tests = resource.kinds.get("delete"), [f"poll ours{number} 2>/dev/null"]
        # Deleting a parent deletes what is in it, so its lists must be empty and it must count nothing.
        for turn, child in enumerate(map(abilities.of, resource.children)):
            listing = child.kinds.get("list")
            if listing and child.written and set(listing.parents) - set(resource.parents) == {resource.name}:
                name = self._define(
                    f"inside{number}_{turn}", Step(store.actor, listing.name, "nothing", fixture)
                )
                tests += [name, f"is_empty {name}"]
        tests += [f"counts_nothing read{number}"] * bool(resource.children)
        if delete and delete.by_id:
            name = self._define(f"remove{number}", Step(store.actor, delete.name, "remove", fixture))
            tests += [name, f"answered {name} {_statuses(self._plan.ops[delete.name])}"]
        else:
            tests = ["false"]
        left = f"echo 'The record of step {number} may be left behind' >&2"
        return f"  ! answered step{number} '[^4].*' || ( {' && '.join(tests)} ) || {left}"


def _say(text: str) -> str:
    return shlex.quote(plain(text))


def _has(reply: str, op: schema.Operation, signs: list[str]) -> str:
    """A test that the reply has one of the signs. A stream's pieces are under the last key of `text`."""
    keys = re.findall(r"[A-Za-z_]\w*", op.text) if op.stream and isinstance(op.text, str) else []
    return " || ".join(" ".join(["has", reply, sign, *keys[-1:]]) for sign in signs)


def _statuses(op: schema.RequestSpec, *more: int) -> str:
    """A pattern for the statuses that mean success, and any more."""
    return shlex.quote("|".join(map(str, dict.fromkeys([*(op.status.ok or ["2.."]), *more]))))


def _extraction(reply: str, source: schema.Expression, form: str = "text") -> str:
    """A command that prints the expression's value, or nothing."""
    if isinstance(source, schema.Match):
        command = f"{_extraction(reply, source.source)} | matched {shlex.quote(source.pattern)}"
    elif source.startswith("header:"):
        command = f"header {reply} {shlex.quote(source[7:].strip().lower())}"
    elif source.startswith("cookie:"):
        raise Unscriptable("a script cannot capture a cookie")
    else:
        return f"field {reply} {shlex.quote(json.dumps(_keys(jmespath.compile(source).parsed)))} {form}"
    return command if form == "text" else f'printf \'"%s"\' "$(in_json "$({command})")"'


def _keys(node: Mapping[str, Any]) -> list[str | int]:
    """The keys and indexes of a JMESPath expression that is nothing more."""
    if node["type"] in ("field", "index"):
        return [node["value"]]
    if node["type"] in ("subexpression", "index_expression", "pipe", "identity", "current"):
        return [key for child in node["children"] for key in _keys(child)]
    raise Unscriptable("an id is found by more than a plain path")
