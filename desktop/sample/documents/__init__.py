"""Long documents, typed out from short scripts, the same way every time."""
