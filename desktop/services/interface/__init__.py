"""The interfaces that a service implements for the dispatcher and the facade."""
