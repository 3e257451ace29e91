"""Claude Desktop integration: locating and editing its config file, and detecting its process."""
