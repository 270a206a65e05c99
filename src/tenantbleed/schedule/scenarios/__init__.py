"""The built-in scenarios, one to a file."""
