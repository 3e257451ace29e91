"""Operating system integration: files, accounts and processes."""
