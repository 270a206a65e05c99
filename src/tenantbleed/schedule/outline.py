"""What follows from an episode's steps and the plan alone. Episodes of one shape share it."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256

import msgspec
from msgspec import Struct

from tenantbleed.model.episodes import (
    DISTURBANCES,
    Episode,
    Step,
    beats,
    is_lifecycle,
)
from tenantbleed.model.op_names import resource_of
from tenantbleed.plan.abilities import Abilities, Traits

OF_THE_RECORD = frozenset(("title", "slug", "metadata", "prefix"))

_POLLED = ("find", "keep", "gone")
_CONTROLS = (*_POLLED, "inspect", "nothing")
_NEVER_THE_OWNERS = frozenset(("tenant", "user", "session", "query", "content", "vector"))


Users = Sequence[tuple[str, str]]  # each actor's tenant and user ids, as they are sent


class StepOutline(Struct, eq=False, kw_only=True):
    """The answers to what the engine would otherwise ask of a step each time that it is sent."""

    index: int
    step: Step
    op: Traits
    connection: int
    is_own: bool  # its fixture is the caller's own
    is_read: bool
    is_anonymous: bool
    carried: tuple[str, ...]  # its placeholders whose values are another's, and so may come back as an echo
    is_polled: bool  # it is read again until its record shows, or has gone
    keeps_more: bool  # of its reply than markers: hashes, numbers, or where the next page is
    is_timed: bool  # it counts in the latencies
    asks_for_another: bool  # it is a probe that names one record of a resource
    has_rare_values: bool  # it needs another caller's values, or an embedding
    is_control: bool  # the judge looks for its fixture in the reply


class Outline:
    def __init__(self, episode: Episode, abilities: Abilities, users: Users) -> None:
        self.scenario, self.steps, self.fixtures = episode.scenario, episode.steps, episode.fixtures
        steps = self.steps
        self.is_lifecycle = is_lifecycle(episode)
        # Losses are judged by comparing result sizes, so those reads are always counted.
        self.compared = {step.op for step in steps if step.expect in ("keep", "gone")}
        self.lending = {step.op for step in steps if step.borrows}
        self.written = {step.carries for step in steps if step.expect in ("store", "revise")} - {None}
        self.has_update = any(step.expect == "revise" for step in steps)
        self.has_reply_ids = any(step.unmarked and abilities.plan.ops[step.op].reply_id for step in steps)
        self.has_slots = any(
            step.slot or step.borrows_in != "both" or abilities.plan.ops[step.op].after for step in steps
        )
        self.has_claims = any(step.claims for step in steps)
        self.listens = any(abilities.ops[step.op].listens for step in steps)
        self._abilities = abilities
        self.beats = [
            [self.of_step(episode, users, index, steps[index]) for index in beat] for beat in beats(steps)
        ]

    @cached_property
    def digest(self) -> bytes:
        return sha256(msgspec.json.encode((self.scenario, self.steps))).digest()

    def of_step(self, episode: Episode, users: Users, index: int, step: Step) -> StepOutline:
        """The step need not be one of the episode's, which may have gained fixtures since."""
        op = self._abilities.ops[step.op]
        fixture = None if step.fixture is None else episode.fixtures[step.fixture]
        is_anonymous = step.disturbance == "anonymous"
        is_scoped = fixture is not None and fixture.scope == "session"
        is_own = not is_anonymous
        if fixture and fixture.owner != step.actor:
            # Another session of the owner's is a neighbour too, if it names a session's record.
            is_own &= users[fixture.owner] == users[step.actor] and not (op.by_id and is_scoped)
        carried: tuple[str, ...] = ()
        if fixture and not is_own:
            carried = tuple(op.names - _NEVER_THE_OWNERS)
        elif step.borrows:  # it writes a record of its own, in another's parent
            carried = tuple(filter(resource_of, op.names))
        return StepOutline(
            index=index,
            step=step,
            op=op,
            connection=step.actor if step.connection is None else -1 - step.connection,
            is_own=is_own,
            is_read=op.surface is not None,
            is_anonymous=is_anonymous,
            carried=carried,
            is_polled=step.expect in _POLLED,
            keeps_more=step.infers or op.pages,
            is_timed=not (DISTURBANCES[step.disturbance].spoils or op.listens),
            asks_for_another=op.by_id and step.expect == "probe" and bool(op.resource),
            has_rare_values=bool(op.owner_names or step.borrows or "vector" in op.names),
            is_control=bool(
                fixture and step.expect in _CONTROLS and (op.surface or step.expect == "inspect")
            ),
        )
