"""The authentication header of each request to a service."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from desktop.core.errors import InvalidInputError

# A callable is awaited once the connection is open, so that the keychain read can overlap the handshake.
type Token = str | Callable[[], Awaitable[str]]


@dataclass(frozen=True, repr=False)
class TokenHeader:
    name: str
    token: Token
    scheme: str = ""

    async def read(self, service: str) -> str:
        token = self.token if isinstance(self.token, str) else await self.token()
        if not (token.isascii() and token.isprintable() and token == token.strip()):
            raise InvalidInputError("That is not a key.", f"Copy it again from {service}.")
        return token

    def encode_header(self, token: str) -> tuple[bytes, bytes]:
        return self.name.encode(), f"{self.scheme} {token}".strip().encode()
