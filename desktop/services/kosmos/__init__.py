"""Kosmos, the practice management system."""
