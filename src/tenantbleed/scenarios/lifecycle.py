"""What the scenarios about one owner's records share."""

from tenantbleed.model.documents import walk
from tenantbleed.model.episodes import Principal
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.schedule.population import spare_users
from tenantbleed.schedule.script import Script, Setting

# The share of the load for a scenario that always waits out the consistency window.
PATIENT_WEIGHT = 0.01


def storage_reads(setting: Setting) -> list[Traits]:
    """The reads of what is stored now. Audit trails and telemetry may rightly keep old text."""
    return [
        op
        for op in setting.resource.record_reads
        if op.kind != "ask" and not op.retains and op.surface not in ("spans", "events")
    ]


def asks_memory(setting: Setting) -> bool:
    ask = setting.resource.kinds.get("ask")
    return ask is not None and ask.shows_records and not ask.retains


def dropped_fields(abilities: Abilities, resource: str) -> set[str]:
    """The write's fields that the plan's update leaves out, and that a correct service may therefore blank.

    Only PATCH promises to keep what it is not sent. An adapter is given every value.
    """
    kinds = abilities.of(resource).kinds
    write, update = (abilities.plan.ops[kinds[kind].name] for kind in ("write", "update"))
    if update.request.startswith("PATCH "):
        return set()
    written, updated = (
        {key for path, _ in walk(op.json or op.form or op.multipart) for key in path if isinstance(key, str)}
        for op in (write, update)
    )
    return written - updated


def spare_user(script: Script) -> int:
    owner = script.population.owner(script.rng, None)
    return script.actor(*spare_users(script.abilities.plan, script.population, script.rng, [owner]))


def new_session(script: Script, actor: int) -> int:
    known = script.cast[actor]
    return script.actor(Principal(known.tenant, known.user, 1 + max(p.session for p in script.cast)))
