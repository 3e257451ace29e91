"""The environment variables that point the contract suite at a live Kosmos. docs/kosmos.md describes them."""

from dataclasses import dataclass, field, fields
from urllib.parse import urlsplit

PREFIX = "KOSMOS_CONTRACT_"


class SettingsError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    """Each field is read from the variable with the prefix and the field's name in upper case."""

    url: str = ""
    disposable: str = ""
    token: str = field(default="", repr=False)
    restricted_token: str = field(default="", repr=False)
    bearer: str = field(default="", repr=False)
    marked_document_id: str = ""
    matter_ids: str = ""


def read_live_settings(environment):
    """Return the settings in `environment`, or None if it has none. Raise SettingsError if they are unsafe."""
    names = {PREFIX + setting.name.upper(): setting.name for setting in fields(Settings)}
    variables = {name: value.strip().rstrip("/") for name, value in environment.items() if name.startswith(PREFIX)}
    if not variables:
        return None
    if unknown_names := sorted(variables.keys() - names.keys()):
        raise SettingsError(f"Unknown variable {unknown_names[0]}. The variables are: {', '.join(names)}.")
    settings = Settings(**{names[name]: value for name, value in variables.items()})
    url = urlsplit(settings.url)
    if url.scheme != "https" and (url.scheme != "http" or url.hostname not in ("127.0.0.1", "localhost", "::1")):
        raise SettingsError(f"{PREFIX}URL must be an https address, or http on loopback, not {settings.url!r}.")
    if settings.disposable != settings.url:
        raise SettingsError(
            "The contract tests write records that cannot be deleted, so they run only on a test copy. "
            f"If {settings.url} is one, set {PREFIX}DISPOSABLE to the same address. No request was sent."
        )
    if not settings.token:
        raise SettingsError(f"{PREFIX}TOKEN must be set to the API token of the test user.")
    return settings
