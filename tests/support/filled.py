"""Requests as a route's description alone would fill them."""

from tenantbleed.plan.openapi.encoding import request_table
from tenantbleed.plan.openapi.fillers import filler
from tenantbleed.plan.openapi.inputs import inputs_of, needed


def endpoint_of(api, route):
    return next(each for each in api.endpoints if each.route == route)


def slots_of(api, route):
    return {each.slot: each for each in inputs_of(api, endpoint_of(api, route))}


def filled(api, route, given=None, **options):
    """The required and the recorded inputs, and those `given` by slot. Each id is {id}."""
    inputs = inputs_of(api, endpoint_of(api, route))
    chosen = {each: given[each.slot] for each in inputs if each.slot in (given or {})}
    leaves = needed(inputs, [*chosen, *(each for each in inputs if each.recorded and each.is_leaf)])
    values = {each: "{id}" if each.is_id else filler(each.name, each.shape) for each in leaves}
    return request_table(api, endpoint_of(api, route), values | chosen, **options)
