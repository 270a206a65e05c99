"""A first draft of a plan from an OpenAPI 3 or Swagger 2 file."""

from tenantbleed.plan.openapi.draft import draft_plan

__all__ = ["draft_plan"]
