"""A scripted model on loopback, which speaks OpenAI's two protocols and Anthropic's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

LAST_WORDS = "scripted-last-words"


class Refusal(NamedTuple):
    """A step that is answered with an error."""

    status: int
    error: dict


class Model(ThreadingHTTPServer):
    """Each step of its script is a call, as (name, arguments), or a function that gives one.

    A step that gives None, and the end of the script, are answered with text. Only requests that
    hold `cue` are the agent's own; tools also ask for titles and summaries.
    """

    def __init__(self, script, cue=""):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.cue, self.requests = list(script), cue, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, request):
        has_called = any(it["role"] == "tool" for it in request.get("messages", []))
        is_agents = request.get("tools") or has_called or "input" in request
        if not is_agents or self.cue not in json.dumps(request):
            return None
        self.requests.append(request)
        step = self.script.pop(0) if self.script else None
        return step() if callable(step) else step

    def offered(self, index):
        return {it.get("function", it).get("name") for it in self.requests[index].get("tools", [])}

    def read(self, index=-1):
        request = self.requests[index]
        return json.dumps(request.get("messages") or request["input"], ensure_ascii=False)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def refuse(self, refusal):
        body = json.dumps({"type": "error", "error": refusal.error}).encode()
        self.send_response(refusal.status)
        self.send_header("Retry-After", "3600")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocol = PROTOCOLS.get(self.path.split("?")[0].rsplit("/", 1)[-1])
        if protocol is None:
            return self.send_error(404)
        call = self.server.next_call(request)
        if isinstance(call, Refusal):
            return self.refuse(call)
        answer = protocol(request, call, f"call{len(self.server.requests)}")
        self.send_response(200)
        if isinstance(answer, dict):
            kind, body = "application/json", json.dumps(answer)
        else:
            named = [f"event: {it['type']}\n" if "type" in it else "" for it in answer]
            events = [f"{a}data: {json.dumps(b)}\n\n" for a, b in zip(named, answer, strict=True)]
            kind, body = "text/event-stream", "".join(events)
            body += "data: [DONE]\n\n" if protocol is completions else ""
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def completions(request, call, id):
    message = {"role": "assistant", "content": None if call else LAST_WORDS}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": id, "type": "function", "function": function}]
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    head = {"id": id, "created": 1, "model": request["model"], "usage": usage}
    end = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    if not request.get("stream"):
        return {**head, "object": "chat.completion", "choices": [{**end, "message": message}]}
    choices = [{"index": 0, "delta": message}, {**end, "delta": {}}]
    return [{**head, "object": "chat.completion.chunk", "choices": [it]} for it in choices]


def messages(request, call, id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": id, "type": "message", "role": "assistant", "model": request["model"]}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    if call:
        block = {"type": "tool_use", "id": id, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    end = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**head, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(request, call, id):
    text = [{"type": "output_text", "text": LAST_WORDS}]
    item = {"type": "message", "role": "assistant", "content": text}
    if call:
        space, _, name = call[0].rpartition(".")
        item = {"call_id": id, "name": name, **({"namespace": space} if space else {})}
        if isinstance(call[1], str):
            item |= {"type": "custom_tool_call", "input": call[1]}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call[1])}
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    return [
        {"type": "response.created", "response": {"id": id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": id, "usage": usage}},
    ]


PROTOCOLS = {"completions": completions, "messages": messages, "responses": responses}
