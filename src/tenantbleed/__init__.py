"""A load tester that asks whether one tenant, user or session can get another's data."""
