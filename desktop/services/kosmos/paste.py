"""Patterns that recognize pasted Kosmos configurations."""

from desktop.services.interface.paste_patterns import PastePatterns, TokenFile, TokenFormat

PASTE = PastePatterns(
    address_variable="KOSMOS_URL",
    token_variables=("KOSMOS_TOKEN", "KOSMOS_KEY", "KOSMOS_API_KEY"),
    has_script=True,
    endpoint="/mcp",
    supports_oauth=True,
    pages=("/settings/claude",),
    token_header="X-Kosmos-Token",
    token_format=TokenFormat(43, r"[A-Za-z0-9_-]{43,64}"),  # Kosmos stores up to 64
    token_file=TokenFile("LibreOffice companion", "kosmos-companion.oxt", "config.json", "server", "token"),
)
