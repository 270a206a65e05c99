"""Runs episodes against a target."""
