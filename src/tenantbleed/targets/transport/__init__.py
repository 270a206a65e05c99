"""The byte-level layer under an HTTP target."""
