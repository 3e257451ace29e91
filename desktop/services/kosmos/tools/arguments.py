"""Argument types shared by several Kosmos tools."""

import datetime as dt
from typing import Annotated

from msgspec import Meta

from desktop.services.interface.define import Id, build_input_error, record_parameter

OptionalMatterId = Annotated[Id, record_parameter("matter", "id")]  # each tool says what leaving it out means
MatterId = Annotated[OptionalMatterId, Meta(description="From find_matter.")]
DocumentId = Annotated[Id, record_parameter("doc"), Meta(description="N in [doc:N].")]
Importance = Annotated[int, Meta(ge=1, le=7, description="1 (least) to 7 (most).")]
Refresh = Annotated[bool, Meta(description="Read Kosmos again instead of reusing recent reads.")]
Time = Annotated[str, Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?$", description="24-hour HH:MM.")]


def require_plausible_dates(earliest_year: int = 1970, years_ahead: int = 50, **dates: dt.date | None) -> None:
    """Reject any of `dates` whose year is out of range: a typo such as 0027 would hide a deadline."""
    for name, date in dates.items():
        if date and not earliest_year <= date.year <= dt.date.today().year + years_ahead:
            raise build_input_error(f"`{name}` is in the year {date.year}, which cannot be meant. Check the date.")
