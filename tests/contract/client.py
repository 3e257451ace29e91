"""Minimal clients for Kosmos's two transports. They share no code with Casekey's, so that they test only Kosmos."""

import re
import time
from dataclasses import dataclass

import httpx

MAX_ATTEMPT_COUNT = 5
_MATTER = "/case/api/matter/{matter_id}"
# The JSON route of each tool that has one. Arguments that are not in the path go in the query or the body.
JSON_ROUTES = {
    "read_matter": ("GET", _MATTER + "/{section}/"),
    "read_document": ("GET", "/case/api/documents/{document_id}/"),
    "read_email_thread": ("GET", _MATTER + "/emails/{thread_id}/"),
    "read_conversation": ("GET", _MATTER + "/conversations/{conversation_id}/"),
    "read_invoice": ("GET", "/case/api/invoices/{invoice_id}/"),
    "search_kosmos": ("GET", "/search/api/"),
    "add_fact": ("POST", _MATTER + "/facts/"),
    "add_witness": ("POST", _MATTER + "/witnesses/"),
    "add_task": ("POST", "/case/api/tasks/"),
    "add_time_entry": ("POST", _MATTER + "/time/"),
    "add_event": ("POST", "/case/api/events/"),
    "complete_task": ("POST", "/case/api/tasks/{task_id}/complete/"),
    "add_contact": ("POST", "/case/api/contacts/"),
}
_JSON_KEYS = {"document_ids": "documents", "highlight_ids": "highlights", "query": "q"}


class HttpClient:
    """Sends no cookie, follows no redirect, and starts requests at least `interval_seconds` apart."""

    def __init__(self, url, interval_seconds=0.0, trust_env=False):
        self.url = url
        self._client = httpx.Client(base_url=url, trust_env=trust_env, timeout=60)
        self._interval_seconds = interval_seconds
        self._next_start = 0.0

    def close(self):
        self._client.close()

    def send_request(self, method, path, **options):
        """Retry after a 503 from nginx, whose rate limiter does not pass the request on."""
        for attempt_index in range(MAX_ATTEMPT_COUNT):
            time.sleep(max(self._next_start - time.monotonic(), 0))
            self._next_start = time.monotonic() + self._interval_seconds
            self._client.cookies.clear()
            response = self._client.request(method, path, **options)
            if response.status_code != 503 or "nginx" not in response.text:
                break
            self._next_start += 2**attempt_index * 8 * self._interval_seconds
        return response


@dataclass
class Result:
    text: str
    error_status: int | None = None
    body: dict | None = None  # on the JSON transport only


class Transport:
    def get_text(self, tool, **arguments):
        result = self.call_tool(tool, **arguments)
        assert result.error_status is None, f"{tool}({arguments}) was refused with {result.error_status}: {result.text}"
        return result.text

    def get_error_status(self, tool, **arguments):
        return self.call_tool(tool, **arguments).error_status

    def read_section(self, matter_id, section):
        return self.get_text("read_matter", matter_id=matter_id, section=section)


class JsonTransport(Transport):
    def __init__(self, http, token):
        self._http = http
        self._headers = {"X-Kosmos-Token": token}

    def send_request(self, method, path, **options):
        return self._http.send_request(method, path, headers=self._headers, **options)

    def get_json(self, path, **params):
        return self.send_request("GET", path, params=params).raise_for_status().json()

    def search_matter(self, matter_id, **body):
        path = _MATTER.format(matter_id=matter_id) + "/search/"
        return self.send_request("POST", path, json=body).raise_for_status().json()

    def create_record(self, tool, **arguments):
        """Return the id of the record that `tool` creates."""
        result = self.call_tool(tool, **arguments)
        assert result.error_status is None, f"{tool}({arguments}) was refused with {result.error_status}: {result.text}"
        return result.body["id"]

    def call_tool(self, tool, **arguments):
        method, path = JSON_ROUTES[tool]
        values = {_JSON_KEYS.get(key, key): value for key, value in arguments.items() if f"{{{key}}}" not in path}
        options = {"params" if method == "GET" else "json": values}
        response = self.send_request(method, path.format_map(arguments), **options)
        assert response.headers["content-type"] == "application/json", f"{tool} gave a {response.status_code} page"
        body = response.json()
        if response.is_success:
            return Result(body["message" if method == "POST" else "text"], body=body)
        assert list(body) == ["error"]
        return Result(body["error"], response.status_code)


class McpTransport(Transport):
    def __init__(self, http, bearer):
        self._http = http
        self.headers = {"Authorization": f"Bearer {bearer}"}

    def send_message(self, method, params=None, headers=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        return self._http.send_request("POST", "/mcp", json=message, headers=self.headers | (headers or {}))

    def get_result(self, method, params=None):
        body = self.send_message(method, params).raise_for_status().json()
        assert "result" in body, f"{method} gave {body}"
        return body["result"]

    def call_tool(self, tool, **arguments):
        result = self.get_result("tools/call", {"name": tool, "arguments": arguments})
        (content,) = result["content"]
        if not result["isError"]:
            return Result(content["text"])
        refusal = re.fullmatch(r"(?s)Kosmos API error \((\d{3})\): (.+)", content["text"])
        assert refusal, f"{tool} failed without a status: {content['text']}"
        return Result(refusal[2], int(refusal[1]))


def split_rows(text):
    """Return each row of `text`: a line that starts with a dash, and the indented lines after it."""
    return re.findall(r"(?m)^- .*(?:\n  .*)*", text)


def find_ids(text, kind):
    """Return the id of each row of `text` that starts with a handle of `kind`."""
    return [int(record_id) for record_id in re.findall(rf"(?m)^- \[{kind}:(\d+)\]", text)]
