"""The Anthropic Messages wire format, for model_api.py."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator
from email.message import Message

from steps import Json, Request, Step, notices_in

SUGGESTION = "run the tests"  # what the agent shows as ghost text in its input box


def texts_of(content: str | list[Json]) -> list[str]:
    texts = [content] if isinstance(content, str) else [b.get("text", "") for b in content]
    return [t for t in texts if t and not t.startswith("<system-reminder>")]


def request_of(body: Json) -> Request:
    content = [m["content"] for m in body["messages"] if m["role"] == "user"][-1]
    blocks = [] if isinstance(content, str) else content
    results = [b.get("content", "") for b in blocks if b["type"] == "tool_result"]
    return Request(
        text=(texts_of(content) or [""])[-1].strip(),
        tool_results=["\n".join(texts_of(r)) for r in results],
        model=body["model"],
        stream=body.get("stream", False),
        notices=notices_in(body["messages"]),
    )


def side_reply(body: Json, request: Request) -> Step | None:
    """The canned reply to a request made outside the main loop, if this is one."""
    if request.text.startswith("[SUGGESTION MODE"):
        return Step(text=SUGGESTION)
    if request.text.startswith("CRITICAL: Respond with TEXT ONLY"):  # compaction
        return Step(text="<summary>Earlier work.</summary>")
    return None if body.get("tools") else Step(text='{"title": "Lab session"}')


def served(bedrock_id: str) -> Json:
    """Bedrock answers with the plain name. Its streams are not mocked, so the CLI does without."""
    return {"model": re.sub(r".*anthropic\.|-v\d.*", "", bedrock_id)}


def is_subagent(headers: Message) -> bool:
    return "x-claude-code-agent-id" in headers


def error(step: Step) -> Json:
    return {"type": "error", "error": {"type": step.error or "api_error", "message": step.text}}


def reply(step: Step, model: str) -> Json:
    serial = uuid.uuid4().hex[:24]
    content: list[Json] = [{"type": "text", "text": step.text}] if step.text else []
    if step.tool:
        call = {"id": f"toolu_{serial}", "name": step.tool, "input": step.input}
        content.append({"type": "tool_use", **call})
    for number, more in enumerate(step.also):
        call = {"id": f"toolu_{serial}{number}", "name": more["tool"], "input": more["input"]}
        content.append({"type": "tool_use", **call})
    usage = {"input_tokens": 100, "output_tokens": 20}
    usage |= {"cache_creation_input_tokens": 300, "cache_read_input_tokens": 4000}
    return {
        "id": f"msg_{serial}" if step.id is None else step.id,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if step.tool else "end_turn",
        "stop_sequence": None,
        "usage": usage | step.usage,
    }


def events(step: Step, model: str) -> Iterator[Json]:
    message = reply(step, model)
    start = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    if step.error:
        yield error(step)
        return
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": w} for w in re.findall(r"\s*\S+", step.text)]
        else:
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if step.drop and block is message["content"][-1]:
            return
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}
