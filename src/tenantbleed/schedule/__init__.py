"""Episodes as a pure function of plan, seed and number."""
