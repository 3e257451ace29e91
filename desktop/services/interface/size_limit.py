"""Result size limits. Hosts truncate longer results, and some silently remove the middle."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class SizeLimit:
    limit: int
    in_bytes: bool = False  # `limit` counts UTF-8 bytes if true, otherwise characters

    def measure_text(self, text: str) -> int:
        return len(text.encode(errors="replace")) if self.in_bytes else len(text)

    def after(self, *texts: str) -> SizeLimit:
        """Return the limit that remains after subtracting the size of `texts`."""
        return SizeLimit(self.limit - sum(map(self.measure_text, texts)), self.in_bytes)

    def truncate_text(self, text: str, start_index: int = 0) -> str:
        """Return the longest prefix of `text[start_index:]` within `limit`."""
        max_size = max(self.limit, 0)
        prefix = text[start_index : start_index + max_size]
        return prefix.encode(errors="replace")[:max_size].decode(errors="ignore") if self.in_bytes else prefix


CLAUDE_CLIENTS = ("claude-ai", "claude-code", "local-agent-mode-*")
MAX_SIZE_LIMIT = SizeLimit(40_000)
DEFAULT_SIZE_LIMIT = SizeLimit(19_000, in_bytes=True)  # Copilot CLI puts anything over 20 KB into a file
_SIZE_LIMITS_BY_HOST = {
    **dict.fromkeys(CLAUDE_CLIENTS, MAX_SIZE_LIMIT),
    # Both measure the text before it is escaped, and drop the middle of what is longer.
    "codex-mcp-client": SizeLimit(11_500, in_bytes=True),  # 0.177 keeps 11,950 bytes with a model that it does not know
    "gemini-cli-mcp-client": SizeLimit(39_500, in_bytes=True),  # 0.72 keeps 39,940 UTF-16 units, and at most 64 KiB
}


def get_size_limit(host: str) -> SizeLimit:
    """`host` is the name in the client's `clientInfo`."""
    return next(
        (size_limit for pattern, size_limit in _SIZE_LIMITS_BY_HOST.items() if fnmatchcase(host, pattern)),
        DEFAULT_SIZE_LIMIT,
    )
