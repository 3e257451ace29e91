"""The sample Obscura: document management."""
