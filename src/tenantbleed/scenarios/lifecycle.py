"""What the scenarios about one owner's records share."""

from tenantbleed.model.episodes import Principal
from tenantbleed.plan.abilities import Traits
from tenantbleed.schedule.population import spare_users
from tenantbleed.schedule.script import Script, Setting

# The share of the load for a scenario that always waits out the consistency window.
PATIENT_WEIGHT = 0.01


def storage_reads(setting: Setting) -> list[Traits]:
    """The reads of what is stored now. Audit trails and telemetry may rightly keep old text."""
    return [
        op
        for op in setting.abilities.record_reads
        if op.name != "ask" and not op.retains and op.surface not in ("spans", "events")
    ]


def asks_memory(setting: Setting) -> bool:
    ask = setting.abilities.ops.get("ask")
    return ask is not None and ask.shows_records and not ask.retains


def spare_user(script: Script) -> int:
    owner = script.population.owner(script.rng, None)
    return script.actor(*spare_users(script.abilities.plan, script.population, script.rng, [owner]))


def new_session(script: Script, actor: int) -> int:
    known = script.cast[actor]
    return script.actor(Principal(known.tenant, known.user, 1 + max(p.session for p in script.cast)))
