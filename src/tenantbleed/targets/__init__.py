"""The ways of reaching a service under test."""
