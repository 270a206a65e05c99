"""Principals, markers, episodes, histories and findings: data only."""
