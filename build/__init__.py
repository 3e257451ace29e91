"""Setting up, testing and packaging Casekey."""
