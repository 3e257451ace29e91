"""The reference time for retention. A forward jump of the system clock would make every row appear expired.

At a single start, a wrong clock is indistinguishable from a long idle period, but a wrong clock is eventually
corrected. So after a jump, row age is measured from the last time seen before it, until the new time has persisted for
a week.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from desktop.core.system.files import write_atomically

CLOCK_GRACE_SECONDS = 7 * 86_400


def get_trusted_time(readings_file: Path, now: float, trusted_row_time: float | None) -> float:
    """`trusted_row_time` is the time of the last written row that is older than `CLOCK_GRACE_SECONDS`.

    `readings_file` stores the clock readings of earlier calls, so that time advances even if no row is written.
    """
    readings = [
        reading for reading in _load_readings(readings_file) if reading <= now
    ]  # later ones came from a wrong clock
    recent = [reading for reading in readings if reading >= now - CLOCK_GRACE_SECONDS]
    older = [
        reading
        for reading in (*readings, trusted_row_time)
        if reading is not None and reading < now - CLOCK_GRACE_SECONDS
    ]
    trusted = sorted(older)[-1:]
    with suppress(OSError):  # pruning must still run on a full disk
        write_atomically(readings_file, msgspec.json.encode([*trusted, *recent, now]))
    has_jumped = trusted and now - trusted[0] > 2 * CLOCK_GRACE_SECONDS
    return trusted[0] if has_jumped else now


def _load_readings(path: Path) -> list[float]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[float])
    except OSError, msgspec.DecodeError:
        return []
