"""Multi-step dialogs: setup, token replacement, revocation and repair."""
