"""Authorizing, running and logging tool calls, and executing writes, whichever process or transport asks."""
