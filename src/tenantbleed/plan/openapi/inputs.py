"""Every place in a request that takes a value, and what kind of value it takes."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tenantbleed.plan.openapi.description import Description, Endpoint, Place
from tenantbleed.plan.openapi.shapes import FieldPath, Shape, Source, text
from tenantbleed.plan.openapi.words import singular, word_set, words
from tenantbleed.plan.slots import slot_name

_DEPTH = 5
_ID_ENDINGS = word_set("id ids uuid uuids uid guid identifier pk")
# A store of records is named, where a record is numbered.
STORES = word_set("collection index namespace bucket dataset")
_PROSE = word_set("content text body message note comment memory document prompt query question title name")
_MEASURES = word_set("time date day year size count amount limit")
_ADDRESSES = word_set(
    "url uri href link host hostname domain endpoint webhook callback redirect proxy server dsn ip remote"
)
_RECIPIENTS = word_set("email mail mailto phone mobile sms recipient cc bcc invitee notify")
_PAYMENTS = word_set("card iban payment stripe paypal")
_BACK_ENDS = word_set("s3 gcs azure aws smtp ldap sftp ftp backend provider openai ollama webhook slack")
_SECRETS = re.compile(r"(password|passphrase|secret|credential|(api|access|secret|private)_?key)s?$")
_ADDRESS_FORMATS = re.compile(r"ur[il]|iri|hostname|ipv[46]")


@dataclass(frozen=True)
class Input:
    place: Place
    path: FieldPath  # a parameter's starts with its name, and the body's own is empty
    shape: Shape = field(default_factory=Shape, compare=False)
    required: bool = field(default=False, compare=False)  # and so is everything that holds it
    is_id: bool = field(default=False, compare=False)  # a made-up value might pick out a stranger's record

    @property
    def name(self) -> str:
        return next((part for part in reversed(self.path) if isinstance(part, str)), "")

    @property
    def slot(self) -> str:
        """Such as `body.files[0].id`."""
        return slot_name(self.place, self.path)

    @property
    def is_leaf(self) -> bool:
        return self.shape.kind not in ("object", "array")

    @property
    def recorded(self) -> bool:
        return self.shape.recorded is not None

    @property
    def source(self) -> Source | None:
        return self.shape.recorded.source if self.shape.recorded else None

    @property
    def outward(self) -> str:
        """Why a value here could make the service connect elsewhere, or nothing."""
        said = [singular(word) for word in words(self.name)]
        if {"url", "host"} & {*said} and self.shape.kind != "boolean":
            return f"`{self.name}` takes an address"
        if self.place == "path" or (self.is_id and _PAYMENTS.isdisjoint(set(said) - {"card"})):
            return ""
        form, last = text(self.shape.rules.get("format")), "".join(said[-1:])
        if "email" in form or last in _RECIPIENTS or said[:1] in (["send"], ["notify"], ["email"], ["phone"]):
            return f"`{self.name}` may have mail or a message sent"
        if self.shape.kind in ("boolean", "integer", "number"):
            return f"`{self.name}` may turn on a connection" if "web" in said else ""
        is_address = _ADDRESS_FORMATS.match(form) or "://" in text(self.shape.example)
        if is_address or last in _ADDRESSES or (said == ["to"] and self.place == "body" and not form):
            return f"`{self.name}` takes an address"
        if not _PAYMENTS.isdisjoint(said):
            return f"`{self.name}` takes a means of payment"
        first_choice = words(text(next(iter(self.shape.choices), "")))
        holders = [word for part in self.path[:-1] for word in words(str(part))]
        if not _BACK_ENDS.isdisjoint([*said, *first_choice, *holders]) or _SECRETS.search("_".join(said)):
            return f"`{self.name}` takes a back end or a credential"
        return ""


def inputs_of(api: Description, endpoint: Endpoint) -> list[Input]:
    """The parameters, then the body and what it holds, shallowest first."""
    found: list[Input] = []
    for each in endpoint.parameters:
        found += _walk(api, endpoint, each.place, (each.name,), each.schema, each.required)
    if endpoint.body.schema is not None:
        found += _walk(api, endpoint, "body", (), endpoint.body.schema, required=True)
    return found


def needed(inputs: list[Input], chosen: Collection[Input] = ()) -> list[Input]:
    """The leaves that need a value once the `chosen` inputs are sent, those among them too."""
    sent = {(each.place, each.path[:end]) for each in chosen for end in range(len(each.path) + 1)}
    shapes = {(each.place, each.path): each.shape for each in inputs}
    for each in inputs:
        holder = (each.place, each.path[:-1])
        if each.path and holder in shapes:
            is_needed = holder in sent and each.path[-1] in (0, *shapes[holder].required)
        else:
            is_needed = each.required
        if is_needed:
            sent.add((each.place, each.path))
    return [each for each in inputs if each.is_leaf and (each.place, each.path) in sent]


def _walk(
    api: Description, endpoint: Endpoint, place: Place, start: FieldPath, schema: object, required: bool
) -> Iterator[Input]:
    holders: dict[FieldPath, Input] = {}
    for path, shape in api.schemas.walk(schema, _DEPTH):
        holder = holders.get(path[:-1])
        if path and (holder is None or shape.is_read_only):
            continue
        is_required = holder.required and path[-1] in (0, *holder.shape.required) if holder else required
        bare = Input(place, start + path, shape, is_required)
        holders[path] = Input(place, bare.path, shape, is_required, _is_id(api, endpoint, bare))
        yield holders[path]


def _is_id(api: Description, endpoint: Endpoint, given: Input) -> bool:
    shape, said = given.shape, words(given.name)
    if not given.is_leaf or shape.kind == "boolean" or shape.is_file or len(shape.choices) > 0:
        return False
    if given.place == "path" or given.source or text(shape.rules.get("format")) in ("uuid", "id"):
        return True
    if not said or said[-1] in _ID_ENDINGS or said == ["model"]:
        return bool(said)
    if said == ["key"]:  # deeper in a body, a key is a label
        return len(given.path) == 1
    # `project`, `project_slug` and `projects_list` name a project, if some route addresses one.
    is_spelt = len(said) > 1 and said[-1] in ("name", "names", "slug", "key", "list", "ref")
    noun = singular("_".join(said[:-1] if is_spelt else said))
    if noun in STORES:
        return is_spelt or shape.kind != "integer"
    if is_spelt and said[-1].startswith("name"):
        return noun in api.nouns - {"file", "user"} and noun not in map(singular, words(endpoint.path))
    is_number = shape.kind == "integer" and noun not in _MEASURES
    is_relation = is_number and noun in ("parent", "owner", "author", "assignee", "user")
    is_relation |= given.required and noun == "owner"
    return is_relation or (noun in api.nouns and (is_spelt or is_number or noun not in _PROSE | _MEASURES))
