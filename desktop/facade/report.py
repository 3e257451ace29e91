"""Data collection for a matter's AI-use report. `report_page.py` renders it."""

from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from desktop.core.access.tools import ToolInfo
from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.state.activity import Row
from desktop.core.state.activity.matter_usage import MatterUsage
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.fleet.merging import MergedLog, ProgressCallback, list_computer_directories
from desktop.core.state.settings import Connection
from desktop.core.system.account import get_computer_name, get_os_user, normalize_account_name
from desktop.facade.activity import open_for_atomic_write
from desktop.facade.fleet import Computer, read_fleet
from desktop.facade.report_page import ReportData, ReportNames, render_report
from desktop.facade.reporting import build_local_state
from desktop.facade.service_queries import query_with_stored_token
from desktop.services.registry import SERVICES, get_backend, get_service, get_tools


def write_report(
    home: AppEnvironment,
    matter_id: int,
    file: Path,
    fleet: Path | None = None,
    connection: str | None = None,
    on_progress: ProgressCallback = lambda progress: None,
) -> dict[str, str]:
    """ReportData on the local log, or on all logs in the directory `fleet`. Return the reason for each skipped file."""
    computers = (
        read_fleet(fleet) if fleet else [Computer(get_os_user(), get_computer_name(), "", build_local_state(home))]
    )
    if not computers:
        raise InvalidInputError(
            "No computer has reported to that folder.", "Check that it is the policy's report folder."
        )
    site, other_site_connections = _choose_site(home, connection, computers)
    names, tools = _load_names(home, matter_id, site), _list_matter_tools()
    use = MatterUsage(matter_id, names.records, lambda action: action in tools and tools[action].writes)

    def should_include(row: Row) -> bool:
        if not use.is_relevant(row) or (connection and row.connection not in ("", connection)):
            return False
        if other_site_connections and (normalize_account_name(row.user), row.connection) in other_site_connections:
            use.other_site_call_count += bool(row.matter_ids)
            return False
        return True

    skipped_files: dict[str, str] = {}
    if fleet:
        log = MergedLog(list_computer_directories(fleet), on_progress)
        use.add_rows(log.rows(should_include))
        skipped_files = log.left_out
    else:
        use.add_rows(filter(should_include, home.activity.iter_report_rows(matter_id)))
    titles = {name: tool.title for name, tool in tools.items()}
    report = ReportData(
        use, names, titles, computers, bool(fleet), len(skipped_files), connection, site, bool(home.name_prefix)
    )
    with open_for_atomic_write(file, "the report") as stream:
        stream.write(render_report(report))
    return skipped_files


def _list_matter_tools() -> dict[str, ToolInfo]:
    """Return all tools of services with matters, because other users' logs may name tools that this user lacks."""
    services = [service for service in SERVICES.values() if service.has_matters]
    return {tool.name: tool for service in services for tool in get_tools(service.stand_in(service.kind))}


def _choose_site(
    home: AppEnvironment, connection_name: str | None, computers: list[Computer]
) -> tuple[str, set[tuple[str, str]]]:
    """Return the report's site URL, and the (user, connection name) pairs that connect to other sites.

    Matter ids are specific to a site. The site is this computer's own, or else the one with the most users.
    """
    labels = {service.label for service in SERVICES.values() if service.has_matters}
    user_connections = {
        (normalize_account_name(computer.user), connection.name, connection.url)
        for computer in computers
        for connection in (computer.state.connections if computer.state else ())
        if connection.service in labels and connection_name in (None, connection.name)
    }
    user_counts = Counter(url for url, _ in sorted({(url, user) for user, _, url in user_connections}))
    local_urls = {
        connection.url
        for connection in _list_local_connections(home)
        if connection.url in user_counts and connection_name in (None, connection.name)
    }
    if len(local_urls) > 1:
        raise InvalidInputError(
            "The log covers more than one site, where one number can mean different matters.",
            "Choose a connection on the Activity page, or run “casekey report” with --connection.",
        )
    site = local_urls.pop() if local_urls else max(user_counts, key=user_counts.__getitem__, default="")
    site_connections = {(user, name) for user, name, url in user_connections if url == site}
    return site, {(user, name) for user, name, _ in user_connections} - site_connections


def _list_local_connections(home: AppEnvironment) -> list[Connection]:
    try:
        return [
            connection
            for connection in home.settings.read().connections.values()
            if get_service(connection).has_matters
        ]
    except CasekeyError:
        return []


def _load_names(home: AppEnvironment, matter_id: int, site: str) -> ReportNames:
    if not (
        connection := next((connection for connection in _list_local_connections(home) if connection.url == site), None)
    ):
        return ReportNames(missing_reason="this computer is not connected to the service")
    try:
        return query_with_stored_token(home, connection, partial(_fetch_names, connection, matter_id))
    except CasekeyError:
        return ReportNames(missing_reason="the service could not be asked")


async def _fetch_names(connection: Connection, matter_id: int, client: Any) -> ReportNames:
    backend = get_backend(connection)
    name, documents = (await backend.list_all_matters(client)).get(matter_id), {}
    with suppress(CasekeyError):  # a closed matter has a name, but its documents cannot be listed
        name = name or await backend.matter_name(client, matter_id)
        documents = await backend.fetch_document_names(client, matter_id)
    records = {f"doc:{document_id}": name for document_id, name in documents.items()}
    if not name:
        return ReportNames(
            "", records, f"{connection.service} does not list this matter for the person who made the report"
        )
    return ReportNames(name, records)
