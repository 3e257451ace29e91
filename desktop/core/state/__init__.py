"""Persistent state: settings, tokens and the activity log."""
