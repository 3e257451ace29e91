"""Decides which of Kosmos's records, and which parts of their text, Claude may read."""
