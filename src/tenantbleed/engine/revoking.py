"""Taking away a temporary user's access, giving it back, and making the user anew."""

from contextlib import suppress

from tenantbleed.engine.runner import Runner
from tenantbleed.model.episodes import Step
from tenantbleed.model.errors import AccessError
from tenantbleed.model.tally import count

_NOT_REINSTATED = "a revoked user could not be set up again, so the records that it wrote may remain"
_NOT_REMADE = "the user could not be torn down and set up again"


async def may_revoke(run: Runner, actor: int) -> bool:
    """From here on the actor sends the credentials that it has now."""
    if run.session.population.may_revoke(run.episode.cast[actor]):
        with suppress(AccessError):
            run.exchange.revoked[actor] = await run.session.callers.obtain(run.binding.identities[actor])
    return actor in run.exchange.revoked


async def prepare_actor(run: Runner, index: int, step: Step) -> bool:
    """Sets the step's actor up again if the step needs that. False if the step must be left out."""
    session, identity = run.session, run.binding.identities[step.actor]
    if step.remakes:
        is_temporary = not session.population.accounts and session.population.may_revoke(
            run.episode.cast[step.actor]
        )
        if not (is_temporary and await session.callers.remake(identity)):
            run.left_out[index] = _NOT_REMADE
            return False
    # A revoked user can read its records back, and delete them, only once it has been set up again.
    elif step.actor in run.exchange.revoked and step.expect in ("find", "keep", "remove"):
        del run.exchange.revoked[step.actor]
        if not await session.callers.reinstate(identity):
            count(session.meter.tally.warnings, _NOT_REINSTATED)
    return True
