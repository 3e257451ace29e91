"""A model on loopback that follows a script, in the wire formats of OpenAI's Responses API and Gemini's.

A script is a generator that yields `(tool, arguments)` and is sent the tool result from the next request.
"""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel:
    def __init__(self, script, server_name):
        self.url = ""
        self.requests = []  # raw request bodies
        self.finished = False
        self.failure = None
        self._script = script
        self._server_name = server_name

    def build_events(self, path, body):
        self.requests.append(body)
        request = json.loads(body)
        return self._build_openai_events(request) if path.endswith("/responses") else self._build_gemini_events(request)

    def _get_next_call(self, results):
        try:
            return self._script.send(results[-1] if results else None)
        except StopIteration:
            self.finished = True
        except Exception as error:  # raised again in the test's own thread
            self.failure = error
        return None

    def _build_openai_events(self, request):
        outputs = [item["output"] for item in request["input"] if item.get("type") == "function_call_output"]
        results = [
            output if isinstance(output, str) else "".join(part["text"] for part in output) for output in outputs
        ]
        turn = str(len(self.requests))
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if call := self._get_next_call(results):
            item = {
                "type": "function_call",
                "call_id": turn,
                "namespace": f"mcp__{self._server_name}",
                "name": call[0],
                "arguments": json.dumps(call[1]),
            }
        return [
            {"type": "response.created", "response": {"id": turn}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": turn}},
        ]

    def _build_gemini_events(self, request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        part = {"text": "Done."}
        if call := self._get_next_call([response.get("output") or response["error"] for response in responses]):
            part = {"functionCall": {"name": f"mcp_{self._server_name}_{call[0]}", "args": call[1]}}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


@contextmanager
def serve_scripted_model(script, server_name):
    model = ScriptedModel(script, server_name)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            events = model.build_events(self.path, self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield model
        finally:
            server.shutdown()
            thread.join()


def read_all_pages(document_id):
    """A script that pages through `document_id` by its truncation markers and returns the results."""
    results = [(yield "read_document", {"document_id": document_id})]
    while marker := re.search(r"\[Cut: .* offset=(\d+)\.\]", results[-1]):
        results.append((yield "read_document", {"document_id": document_id, "offset": int(marker[1])}))
    return results


def join_page_texts(results):
    """Concatenate the text between each result's heading and its trailing marker."""
    return "".join(re.search(r"(?s)\n\n(.*)\n\n\[(?:Cut|End): ", result)[1] for result in results)
