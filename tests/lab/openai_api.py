"""The OpenAI Responses and Chat Completions wire formats, for model_api.py."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from email.message import Message

from steps import Json, Request, Step, notices_in

# The same in every reply, which tells a counter that adds up from one that does not.
USAGE = {"input": 1000, "cached": 200, "output": 50}


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def request_of(body: Json) -> Request:
    items = body.get("input") or body["messages"]
    last = [item for item in items if item.get("role") not in ("developer", "system")][-1]
    is_result = last.get("role") == "tool" or last.get("type", "").endswith("_call_output")
    text = text_of(last.get("output") or last.get("content"))
    return Request(
        text="" if is_result else text.rpartition("</current_datetime>")[2].strip(),
        tool_results=[text] if is_result else [],
        model=body["model"],
        stream=True,
        notices=notices_in(items),
    )


def side_reply(body: Json) -> Step | None:
    """Codex asks for a title on a hidden thread."""
    wanted = body.get("text", {}).get("format", {}).get("schema", {}).get("properties", {})
    return Step(text='{"title": "Lab session"}') if "title" in wanted else None


def is_subagent(headers: Message) -> bool:
    return "x-openai-subagent" in headers or "subagent" in headers.get("x-interaction-type", "")


def error(step: Step) -> Json:
    return {"error": {"type": step.error, "code": step.error, "message": step.text} | step.body}


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def responses(step: Step) -> Iterator[str]:
    """The tool `exec` takes free text, which is the step's `input["code"]`."""
    response = {"id": new_id("resp") if step.id is None else step.id, "object": "response"}
    used = USAGE | step.usage
    yield json.dumps({"type": "response.created", "response": response})
    if step.error:
        failed = response | {"status": "failed"} | error(step)
        yield json.dumps({"type": "response.failed", "response": failed})
        return
    item: Json = {"id": new_id("fc"), "call_id": new_id("call"), "name": step.tool}
    if step.tool == "exec":
        item |= {"type": "custom_tool_call", "input": step.input["code"]}
    elif step.tool:
        item |= {"type": "function_call", "arguments": json.dumps(step.input)}
        if "." in step.tool:
            item["namespace"], item["name"] = step.tool.split(".")
    else:
        item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}
        yield json.dumps({"type": "response.output_item.added", "output_index": 0, "item": item})
        delta = {"type": "response.output_text.delta", "item_id": item["id"], "delta": step.text}
        yield json.dumps(delta)
        item["content"] = [{"type": "output_text", "text": step.text}]
    if step.drop:
        return
    yield json.dumps({"type": "response.output_item.done", "output_index": 0, "item": item})
    usage = {
        "input_tokens": used["input"],
        "input_tokens_details": {"cached_tokens": used["cached"]},
        "output_tokens": used["output"],
        "total_tokens": used["input"] + used["output"],
    }
    done = response | {"output": [item], "usage": usage}
    yield json.dumps({"type": "response.completed", "response": done})


def chat(step: Step) -> Iterator[str]:
    name = new_id("chatcmpl") if step.id is None else step.id
    head = {"id": name, "object": "chat.completion.chunk", "model": "mock"}
    used = USAGE | step.usage

    def chunk(delta: Json, reason: str | None = None, **more: Json) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return json.dumps({**head, "created": 0, "choices": [choice], **more})

    yield chunk({"role": "assistant"})
    if step.tool:
        function = {"name": step.tool, "arguments": json.dumps(step.input)}
        call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
        yield chunk({"tool_calls": [call]})
    else:
        yield chunk({"content": step.text})
    if step.drop:
        return
    usage = {
        "prompt_tokens": used["input"],
        "prompt_tokens_details": {"cached_tokens": used["cached"]},
        "completion_tokens": used["output"],
        "total_tokens": used["input"] + used["output"],
    }
    yield chunk({}, "tool_calls" if step.tool else "stop", usage=usage)
    yield "[DONE]"
