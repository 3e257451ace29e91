"""Service-specific code. `registry` lists the services."""
