"""A fully computed change to Claude's config files, which can be previewed before it is applied."""

import json
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from desktop.core.claude.document import ConfigFile, Origin
from desktop.core.claude.entry import Entry
from desktop.core.claude.history import EntryChange, Intent
from desktop.core.claude.redaction import compute_digest, erase_secrets, mask_sensitive_values, redact_for_storage

_MAX_LISTED_NAME_COUNT = 5


def compute_entry_digest(entry: Entry | None) -> str | None:
    """Return a digest of `entry` that is independent of formatting and key order."""
    return None if entry is None else compute_digest(json.dumps(entry, sort_keys=True).encode())


def format_name_list(names: Iterable[str]) -> str:
    labels = [f"“{name}”" for name in names]
    if len(labels) > _MAX_LISTED_NAME_COUNT:
        labels[_MAX_LISTED_NAME_COUNT - 1 :] = [f"{len(labels) - _MAX_LISTED_NAME_COUNT + 1} more"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), *labels[-1:]]))


@dataclass(frozen=True)
class FileChange:
    """One file before and after a change. `before` or `after` is None if the file is absent."""

    old: ConfigFile
    new: ConfigFile
    before: bytes | None = field(repr=False)
    after: bytes | None = field(repr=False)
    origin: Origin | None = None
    replaces_broken: bool = False  # if True, `old` is an empty config

    @property
    def file(self) -> Path:
        return self.old.file

    @cached_property
    def steps(self) -> dict[str, EntryChange]:
        old, new = self.old.servers, self.new.servers
        return {
            name: EntryChange(before=self.old.server_texts.get(name), after=compute_entry_digest(new.get(name)))
            for name in old | new
            if old.get(name) != new.get(name)
        }


@dataclass(frozen=True)
class Plan:
    changes: list[FileChange]
    intent: Intent
    is_command_public: Callable[[Entry], bool] = field(repr=False)
    secrets: Collection[str] = field(default=(), repr=False)
    notes: Collection[str] = ()  # user-facing sentences on what cannot be done
    cancels_pending: bool = False
    covers_pending: bool = True  # applying the plan clears the pending change

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.cancels_pending)

    @property
    def added(self) -> list[str]:
        """The names of the entries that are added or replaced."""
        return self._filter_names(lambda step: step["after"] is not None)

    @property
    def removed(self) -> list[str]:
        return self._filter_names(lambda step: step["after"] is None)

    @property
    def summary(self) -> str:
        return erase_secrets(" ".join([self._format_main_sentence(), *self.notes]), self.secrets)

    @cached_property
    def diff(self) -> str:
        import difflib

        lines: list[str] = []
        for change in self.changes:
            old = [] if change.before is None or change.replaces_broken else self._render_redacted_lines(change.old)
            new = [] if change.after is None else self._render_redacted_lines(change.new)
            lines += difflib.unified_diff(old, new, str(change.file), str(change.file), lineterm="")
        return "".join(f"{line}\n" for line in lines)

    def _filter_names(self, predicate: Callable[[EntryChange], bool]) -> list[str]:
        return list({name: None for change in self.changes for name, step in change.steps.items() if predicate(step)})

    def _render_redacted_lines(self, document: ConfigFile) -> list[str]:
        managed_names = {name for name, entry in document.servers.items() if self.is_command_public(entry)}
        text = erase_secrets(redact_for_storage(mask_sensitive_values(document.text, managed_names), ()), self.secrets)
        return text.replace("\r\n", "\n").removesuffix("\n").split("\n")

    def _format_main_sentence(self) -> str:
        if self.cancels_pending:
            return "Casekey will drop the change that is waiting for Claude to close."
        if not self.changes:
            return "Nothing in Claude’s settings will change."
        if any(change.replaces_broken for change in self.changes):
            servers = f", with {format_name_list(self.added)}" if self.added else ""
            return f"Casekey will keep a copy of the broken file and put back the last good one{servers}."
        actions = {
            "add": self._filter_names(lambda step: not step["before"]),
            "replace": self._filter_names(lambda step: bool(step["before"] and step["after"])),
            "remove": self.removed,
        }
        phrases = [f"{verb} {format_name_list(names)}" for verb, names in actions.items() if names]
        first_change = self.changes[0]
        other_count = len(first_change.old.servers.keys() - first_change.steps.keys())
        unchanged_text = {0: "", 1: "its other connection and "}.get(
            other_count, f"its {other_count} other connections and "
        )
        action = " and ".join(phrases) or "save the file in a form that Claude can read"
        return f"In Claude’s settings, Casekey will {action}; {unchanged_text}all other settings stay as they are."
