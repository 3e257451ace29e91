"""The sample Kosmos as a service: its generation and its routes."""

import json
import ssl
from functools import partial
from pathlib import Path

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from desktop.sample.kosmos import api, remote, writes
from desktop.sample.kosmos.call import GENERATIONS, Created, Feature
from desktop.sample.kosmos.firm import Firm
from desktop.sample.kosmos.oauth import MCP, OAuth
from desktop.sample.kosmos.settings import Settings
from desktop.sample.web import (
    ANY_METHOD,
    HttpError,
    error_page,
    is_cross_site,
    read_object,
    wrong_method,
)


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


class Kosmos(Firm):
    def __init__(self, generation: str, certificate: str | Path | None) -> None:
        super().__init__()
        self.oauth = OAuth(self)
        self.generation = generation
        self._certificate = certificate

    @property
    def generation(self) -> str:
        return self._generation

    @generation.setter
    def generation(self, name: str) -> None:
        if name not in GENERATIONS:
            raise ValueError(f"Unknown generation {name!r}. Choose from: {', '.join(GENERATIONS)}.")
        self._generation, self.features = name, GENERATIONS[name]
        self.data.select_seed(is_generation_d=Feature.RECORD_TOOLS in self.features)
        routes = [
            Route(endpoint.path, partial(self._answer, endpoint), methods=ANY_METHOD)
            for endpoint in api.ENDPOINTS
            if endpoint.feature in self.features
        ]
        if Feature.MCP in self.features:
            routes += [Route(path, self._mcp, methods=["POST"]) for path in (MCP, MCP + "/")]
            routes += self.oauth.routes()
        self.routes = [*routes, *Settings(self, self.oauth).routes(), Route("/health/live/", _health)]

    def consent(self, authorize_url: str, user: str = "paralegal", allow: bool = True) -> httpx.Response:
        """Plays the browser: opens the consent page, answers it and follows the redirect to the callback.

        Returns the last page. It blocks until then, so the callback must be served by another thread.
        """
        if not authorize_url.startswith(self.url + "/"):
            raise ValueError("That address is not the sample Kosmos's.")
        trust = ssl.create_default_context(cafile=self._certificate)
        trust.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # trusts our own certificate without its CA
        with httpx.Client(verify=trust, trust_env=False, timeout=30) as browser:
            shown = browser.get(authorize_url)
            if shown.is_success:
                shown = browser.post(authorize_url, data={"user": user, "decision": "allow" if allow else "deny"})
            callback = shown.next_request
            return browser.send(callback) if callback and callback.url.scheme == "http" else shown

    def _key_holder(self, request: Request) -> str | None:
        key = request.headers.get("x-kosmos-token")
        return next((user for user, own_key in list(self.keys.items()) if own_key == key), None)

    async def _mcp(self, request: Request) -> Response:
        if is_cross_site(request):
            return error_page(403)
        user = self.oauth.user(request, MCP)
        if not user:
            return self.oauth.challenge(request)
        return await remote.endpoint(self.call(user, {})).answer(request)

    async def _answer(self, endpoint: api.Endpoint, request: Request) -> Response:
        operation, user = endpoint.methods.get(request.method), self._key_holder(request)
        if not user and endpoint.feature is Feature.MATTERS_API:
            user = self.oauth.user(request, api.MATTERS)
        # The key is checked before the method, except by the calendar.
        if not operation and (user or endpoint.path == api.CALENDAR):
            return wrong_method(*endpoint.methods)
        try:
            if not user or not operation:
                raise HttpError(401, "Missing or invalid token. Get one from the Claude page in Kosmos Settings.")
            if request.method == "POST" and operation is not writes.complete_task:
                args = await read_object(request)
            else:
                args = {**request.query_params, "status": request.query_params.getlist("status")}
            reply = operation(self.call(user, args), **request.path_params)
        except HttpError as refusal:
            return JSONResponse({"error": refusal.text}, refusal.status)
        body = json.dumps(reply, default=lambda moment: moment.isoformat())
        return Response(body, 201 if isinstance(reply, Created) else 200, media_type="application/json")
