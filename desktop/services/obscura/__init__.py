"""Obscura, the document management system."""
