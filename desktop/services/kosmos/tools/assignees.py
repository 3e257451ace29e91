"""Deciding whether a task or event is the user's, when Kosmos may give only first names."""

from collections.abc import Iterable
from typing import Literal

from desktop.services.kosmos.models import Event, ScheduledRow
from desktop.services.kosmos.parsers.rows import fold_text

type Ownership = Literal["own", "uncertain", "other"]


class OwnershipClassifier:
    """`rows` are all that were read. They are the only evidence of a colleague with the user's first name."""

    def __init__(self, user_name: str, rows: Iterable[ScheduledRow]) -> None:
        self._user_name = fold_text(user_name)
        self._has_same_name_colleague = False
        # A one-word name is a login or half a name, which Kosmos prints differently from listing to listing.
        self.is_user_known = " " in self._user_name
        own_initials = set()
        for row in rows:
            for assignee in map(fold_text, row.assignees or ()):
                self.is_user_known |= assignee == self._user_name and not (
                    isinstance(row, Event) and row.has_first_names
                )
                if assignee != self._user_name and assignee.split()[:1] == self._user_name.split()[:1]:
                    self._has_same_name_colleague |= not self._is_own_first_name(assignee)
            own_initials.update(self._get_same_name_initials(row))
        self._has_same_name_colleague |= len(own_initials) > 1

    def classify(self, row: ScheduledRow) -> Ownership:
        """A row that is assigned to nobody, or does not say, may be anybody's and counts as the user's."""
        assignees = list(map(fold_text, row.assignees or ()))
        if not assignees or self._user_name in assignees:
            return "own"
        if not (isinstance(row, Event) and row.has_first_names):
            return "other"
        match_count = sum(map(self._is_own_first_name, assignees))
        if not match_count:
            return "other"
        last_initial = self._user_name.split()[-1][0]
        has_other_initials = any(not initials.endswith(last_initial) for initials in self._get_same_name_initials(row))
        return "uncertain" if self._has_same_name_colleague or has_other_initials else "own"

    def _is_own_first_name(self, assignee: str) -> bool:
        return self._user_name.startswith(f"{assignee} ")

    def _get_same_name_initials(self, row: ScheduledRow) -> list[str]:
        """Return the initials of each assignee with the user's first name, if every assignee has initials."""
        if not (isinstance(row, Event) and row.assignees and len(row.initials) == len(row.assignees)):
            return []
        pairs = zip(row.assignees, row.initials, strict=True)
        return [
            fold_text(initials).replace(".", "") for name, initials in pairs if self._is_own_first_name(fold_text(name))
        ]
