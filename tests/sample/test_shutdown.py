import gc
import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from desktop.sample.practice import Practice


@pytest.mark.skipif(sys.platform == "win32", reason="its event loop accepts in another way")
def test_a_connection_that_arrives_as_the_practice_stops_is_closed(monkeypatch):
    left_open = []
    gc.collect()
    monkeypatch.setattr(sys, "unraisablehook", lambda warning: left_open.append(str(warning.exc_value)))
    for _ in range(20):
        with ExitStack() as callers, Practice() as practice:
            address = urlsplit(practice.kosmos.url)
            for _ in range(20):
                callers.enter_context(socket.create_connection((address.hostname, address.port)))
    del practice
    gc.collect()
    assert left_open == []
