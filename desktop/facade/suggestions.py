"""Suggested questions for Claude, limited to those that the enabled tools can answer."""

from collections.abc import Iterable

from desktop.core.access.rules import Rules
from desktop.core.state.settings import Connection
from desktop.services.registry import get_tools

MAX_QUESTION_COUNT = 4
_QUESTIONS_BY_TOOL = {
    "matter_brief": "Catch me up on {matter}",
    "agenda": "What is overdue, and what is due this week?",
    "check_quotes": "Check every quotation and cite in this draft against the record.",
    "add_facts": "Build a chronology from the documents in {matter}",
    "who_is": "Run a conflict check on these names:",
    "search_documents": "Find the latest documents that mention a lease.",
    "list_folders": "What folders are there in {service}?",
}


def suggest_questions(connections: Iterable[Connection], limits: Rules, matter: str) -> list[str]:
    services_by_tool: dict[str, str] = {}
    for connection in connections:
        rules = connection.get_effective_rules(limits)
        for tool in get_tools(connection):
            if tool.is_enabled(rules) and not (tool.writes and rules.writes == "off"):
                services_by_tool.setdefault(tool.name, connection.service)
    matter = matter or "(a matter's name)"
    questions = [
        text.format(matter=matter, service=services_by_tool[tool])
        for tool, text in _QUESTIONS_BY_TOOL.items()
        if tool in services_by_tool
    ]
    return questions[:MAX_QUESTION_COUNT]
