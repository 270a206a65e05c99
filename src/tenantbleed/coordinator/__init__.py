"""Leases episodes to workers and merges what they send back."""
