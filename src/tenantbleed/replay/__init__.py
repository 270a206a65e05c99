"""Replays findings and shrinks them."""
