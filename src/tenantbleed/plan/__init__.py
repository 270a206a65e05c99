"""Reading and checking plans."""
