"""The patterns of a pasted Obscura configuration."""

from desktop.services.interface.paste_patterns import PastePatterns
from desktop.services.obscura.tools import MCP_PATH

PASTE = PastePatterns(
    "OBSCURA_URL", ("OBSCURA_TOKEN", "OBSCURA_KEY", "OBSCURA_API_KEY"), endpoint=MCP_PATH, allows_sub_path=True
)
