"""The modules that a real server has loaded at its tool list and at its first call. Nothing is timed."""

import sys

import pytest

from tests.support.callers import StdioClient

# Prints its modules before and after it prepares for calls, and then each later import and message type built.
INSTRUMENTED_SERVER = """
import gc, sys
from desktop.main import main
from desktop.server.startup import load_sdk

load_sdk()
import mcp.types
from pydantic._internal._generate_schema import GenerateSchema
from desktop.dispatch.sessions import SessionManager

def note(*words):
    print(*words, file=sys.stderr, flush=True)

assert not mcp.types.client_request_adapter.pydantic_complete
clean, prepare = GenerateSchema.clean_schema, SessionManager.prepare_session

async def watched(link):
    note(gc.isenabled(), *sys.modules)
    await prepare(link)
    sys.addaudithook(lambda event, about: event == "import" and note("imported", about[0]))
    GenerateSchema.clean_schema = lambda self, schema: note("built", schema) or clean(self, schema)
    note(*sys.modules)

SessionManager.prepare_session = watched
main()
"""


@pytest.mark.parametrize("kind", ["kosmos", "obscura", "signed in"])
def test_call_dependencies_load_between_the_tool_list_and_the_first_call(home, connect, sign_in, kind):
    sign_in() if kind == "signed in" else connect(kind)
    command = [sys.executable, "-c", INSTRUMENTED_SERVER, "serve", "obscura" if kind == "obscura" else "kosmos"]
    with StdioClient(home, command=[*command, "--home", str(home.state_directory)]) as server:
        server.handshake()
        server.ask("tools/list")
        (is_collecting, *loaded_at_list), loaded_at_call = (
            server.process.stderr.readline().decode().split() for _ in range(2)
        )
        assert is_collecting == "True"
        assert not {"keyring", "httpcore"} & set(loaded_at_list)
        assert {"keyring", "httpcore"} <= set(loaded_at_call)
        assert "httpcore2" not in loaded_at_call
        _, is_error = server.call("obscura_list_folders") if kind == "obscura" else server.call("find_matter", query="")
        assert not is_error
        assert server.finish() == (0, "")
