"""Patterns by which the paste parser recognizes a service's configuration."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TokenFormat:
    length: int  # as issued; a shorter token was truncated
    pattern: str


@dataclass(frozen=True)
class TokenFile:
    """A zip file from the service, with a JSON member that holds the address and the token."""

    title: str
    name: str
    member: str
    address_key: str
    token_key: str


@dataclass(frozen=True)
class PastePatterns:
    address_variable: str = ""
    token_variables: tuple[str, ...] = ()
    has_script: bool = False  # a script that an entry in Claude's config file runs with those variables
    endpoint: str = ""  # the path of its MCP server
    allows_sub_path: bool = False  # a path prefix before `endpoint`
    supports_oauth: bool = False  # `endpoint` uses OAuth and takes no token
    pages: tuple[str, ...] = ()  # URL paths that identify this service
    token_header: str = ""
    token_format: TokenFormat | None = None
    token_file: TokenFile | None = None
