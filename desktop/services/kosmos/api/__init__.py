"""Kosmos through its JSON APIs, with a token."""
