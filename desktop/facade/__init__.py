"""The application's use cases, called by both the GUI and the CLI."""
