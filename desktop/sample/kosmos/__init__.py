"""The sample Kosmos: practice management."""
