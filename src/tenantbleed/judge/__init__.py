"""From a history to findings and verdicts, with no I/O."""
