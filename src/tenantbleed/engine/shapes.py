"""Remembers the outline of each shape, for the load's other episodes of that shape."""

from tenantbleed.model.episodes import Episode
from tenantbleed.plan.abilities import Abilities
from tenantbleed.schedule.outline import Outline, Users
from tenantbleed.schedule.shapes import MOST_SHAPES


class KnownShapes:
    def __init__(self, abilities: Abilities) -> None:
        self._abilities = abilities
        self._known: dict[int, Outline] = {}  # by the identity of their steps, which they keep alive

    def of(self, episode: Episode, users: Users, *, is_load: bool) -> Outline:
        """The schedule gives episodes of one shape the very same steps and fixtures."""
        is_shared = is_load and not self._abilities.plan.identities.accounts
        known = self._known.get(id(episode.steps)) if is_shared else None
        if known and known.fixtures is episode.fixtures:
            return known
        outline = Outline(episode, self._abilities, users)
        if is_shared:
            if len(self._known) >= MOST_SHAPES:
                del self._known[next(iter(self._known))]
            self._known[id(episode.steps)] = outline
        return outline
