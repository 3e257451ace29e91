"""Fault injection for a sample service."""

import inspect

from starlette.responses import JSONResponse, Response


def abort_connection(request):
    """Close the connection without sending a response."""
    request.receive.__self__.transport.abort()
    return Response()


def build_response(message, value):
    return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": value})


def build_text_response(message, text):
    return build_response(message, {"content": [{"type": "text", "text": text}]})


def inject_faults(service, *faults, method="tools/call"):
    """Apply one of `faults` to each subsequent request for `method`, and return the list that records those requests.

    A fault is a response, or a function of the request and its message.
    """
    pending_faults, requests = list(faults), []

    async def intercept(request):
        message = await request.json()
        if message.get("method") != method:
            return None
        requests.append(request)
        fault = pending_faults.pop(0) if pending_faults else None
        if fault is None or isinstance(fault, Response):
            return fault
        response = fault(request, message)
        return await response if inspect.isawaitable(response) else response

    service.intercept = intercept
    return requests
