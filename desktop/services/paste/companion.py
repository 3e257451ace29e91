"""Extraction of the URL and token from a service's companion zip file."""

import json
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from desktop.core.errors import InvalidInputError
from desktop.core.network.address import parse_origin
from desktop.services.paste.setup import PastedConnection, validate_token
from desktop.services.registry import SERVICES

MAX_COMPANION_BYTES = 10_000_000
_MAX_CONFIG_BYTES = 64_000


def parse_companion(path: Path) -> PastedConnection:
    """Parse the archive at `path`. `url` is None if its address is invalid, as when the service is misconfigured."""
    files = {service: file for service in SERVICES.values() if (file := service.paste.token_file)}
    hint = f"Download {' or '.join(f'{file.name} from {service.label}' for service, file in files.items())} again."
    for service, file in files.items():
        try:
            if path.stat().st_size > MAX_COMPANION_BYTES:
                raise InvalidInputError(f"That file is larger than {MAX_COMPANION_BYTES // 1_000_000} MB.", hint)
            config = _read_config(path, file.member) if path.is_file() else None
        except OSError as error:
            raise InvalidInputError(f"That file cannot be read: {error.strerror or 'it is damaged'}.", hint) from None
        except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError:
            continue
        if isinstance(config, dict) and isinstance(config.get(file.token_key), str):
            url = None
            if isinstance(config.get(file.address_key), str):
                with suppress(InvalidInputError):
                    url = parse_origin(config[file.address_key])
            return PastedConnection(service.kind, url, validate_token(config[file.token_key], service.kind))
    titles = " or ".join(f"{service.label}'s {file.title}" for service, file in files.items())
    raise InvalidInputError(f"That file is not {titles}, or it is damaged.", hint)


def _read_config(path: Path, name: str) -> object:
    with zipfile.ZipFile(path) as archive:
        (member,) = (item for item in archive.infolist() if item.filename.split("/")[-1] == name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return None  # zipfile decompresses other methods without a size limit
        with archive.open(member) as file:
            return json.loads(file.read(_MAX_CONFIG_BYTES))
