"""Text as shell words. Fresh values, secrets and addresses become variables, and the rest is quoted.

A request is rendered as a run would render it, with a stand-in word for each such value.
"""

import json
import re
from collections.abc import Iterable
from typing import Literal
from urllib.parse import quote

Encoding = Literal["url", "json", "raw"]


class Unscriptable(Exception):
    """Curl could not do this faithfully. The message says why."""


class Shell:
    def __init__(self, secrets: Iterable[str], *, escapes: bool) -> None:
        """With `escapes`, a variable passes through a function of functions.sh that suits its place."""
        self._escapes = escapes
        self.needs: dict[str, str] = {}  # environment variables that a word has used, with what each is
        self.assignments: dict[str, str] = {}  # the command that makes each fresh value
        self._meanings: dict[str, str] = {}
        self._variables: dict[str, str] = {}  # by stand-in
        secrets = set(secrets)
        # A plan lists "Bearer KEY" as well as KEY, and one variable does for both.
        self._secrets = {each for each in secrets if each.partition(" ")[2] not in secrets}
        self._secret_numbers: dict[str, int] = {}

    def variable(self, name: str, stand_in: str = "") -> str:
        stand_in = stand_in or f"zqxj{name.encode().hex()}jxqz"
        self._variables[stand_in] = name
        return stand_in

    def fresh(self, name: str, command: str, stand_in: str = "") -> str:
        self.assignments[name] = f"$({command})"
        return self.variable(name, stand_in)

    def asked(self, name: str, meaning: str) -> str:
        name = "TENANTBLEED_" + re.sub(r"[^A-Z0-9]", "_", name.upper())
        while self._meanings.setdefault(name, meaning) != meaning:
            name += "_"
        return self.variable(name)

    def word(self, text: str, encoding: Encoding = "raw", where: str = "") -> str:
        """`where` says where the text stands, to describe a secret in it."""
        if "\0" in text:
            raise Unscriptable("a request holds a NUL byte")
        secrets = {form: each for each in self._secrets for form in (_escaped(each, encoding), each)}
        # An id that is a whole JSON value keeps the type that the service gave it.
        typed = {f'"{word}"': name for word, name in self._variables.items() if name.startswith("id")}
        typed = typed if encoding == "json" and self._escapes else {}
        known = "|".join(map(re.escape, sorted([*typed, *self._variables, *secrets], key=len, reverse=True)))
        words = []
        for turn, piece in enumerate(re.split(f"({known})", text) if known else [text]):
            if not turn % 2:
                quoted = piece.replace("'", "'\\''").replace("\r", "'\"$(printf '\\r')\"'")
                words.append(f"'{quoted}'" if piece else "")
            elif piece in typed:
                words.append(f'"${{{typed[piece]}_json:?}}"')
            else:
                stand_in = piece if piece in self._variables else self._secret(secrets[piece], where)
                words.append(self._use(self._variables[stand_in], encoding))
        return "".join(words) or "''"

    def _secret(self, secret: str, where: str) -> str:
        number = self._secret_numbers.setdefault(secret, len(self._secret_numbers) + 1)
        name = f"TENANTBLEED_SECRET_{number}"
        self._meanings.setdefault(name, f"the plan's secret in {where}")
        return self.variable(name)

    def _use(self, name: str, encoding: Encoding) -> str:
        if name in self._meanings:
            self.needs[name] = self._meanings[name]
        # With `:?` the shell refuses an empty id, which could turn a request for one record into one for all.
        value = f'"${{{name}:?}}"'
        is_plain = encoding == "raw" or name in self.assignments or not self._escapes
        return value if is_plain else f'"$(in_{encoding} {value})"'


def _escaped(text: str, encoding: Encoding) -> str:
    if encoding == "json":
        return json.dumps(text, ensure_ascii=False)[1:-1]
    return quote(text, safe="", errors="surrogatepass") if encoding == "url" else text
