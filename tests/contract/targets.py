"""The Kosmos under test. The sample and a live server differ only in the operations of these two classes."""

import threading
import time
import webbrowser
from contextlib import closing, contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from desktop.sample.practice import Practice
from tests.contract.client import HttpClient
from tests.contract.settings import Settings

LIVE_REQUEST_INTERVAL_SECONDS = 0.125  # the shipped nginx allows 10 requests a second
REFRESH_REUSE_SECONDS = 60


class SampleTarget:
    def __init__(self, kosmos, http):
        self._kosmos = kosmos
        self.http = http
        tokens = {"token": kosmos.token("partner"), "restricted_token": kosmos.token("paralegal")}
        self.settings = Settings(url=kosmos.url, marked_document_id="7", **tokens)

    def open_browser(self, url):
        self._kosmos.consent(url, "partner")

    def delete_record(self, mcp, kind, record_id):
        data = self._kosmos.data
        del {"task": data.tasks, "event": data.events, "time": data.charges}[kind][record_id]

    @contextmanager
    def expire_refresh_reuse(self):
        previous_seconds, self._kosmos.oauth.reuse_seconds = self._kosmos.oauth.reuse_seconds, 0
        try:
            yield
        finally:
            self._kosmos.oauth.reuse_seconds = previous_seconds


class LiveTarget:
    def __init__(self, settings, http):
        self.settings = settings
        self.http = http

    def open_browser(self, url):
        # webbrowser.open blocks until a program named in $BROWSER exits.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    def delete_record(self, mcp, kind, record_id):
        mcp.get_text("delete_time_entry" if kind == "time" else f"delete_{kind}", **{f"{kind}_id": record_id})

    @contextmanager
    def expire_refresh_reuse(self):
        time.sleep(REFRESH_REUSE_SECONDS + 1)
        yield


@contextmanager
def open_target(live_settings):
    """Yield the live Kosmos of `live_settings`, or the sample's generation D if that is None."""
    if live_settings:
        with closing(HttpClient(live_settings.url, LIVE_REQUEST_INTERVAL_SECONDS, trust_env=True)) as http:
            yield LiveTarget(live_settings, http)
    else:
        with Practice("D") as practice, closing(HttpClient(practice.kosmos.url)) as http:
            data = practice.kosmos.data
            data.today = datetime.now(ZoneInfo(data.time_zone)).date()  # by default it is the computer's date
            yield SampleTarget(practice.kosmos, http)
