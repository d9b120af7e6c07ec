"""A scripted conversation, whatever the wire format."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field, replace
from typing import Any

Json = dict[str, Any]


@dataclass
class Step:
    """One reply. Fields combine: {"text": "a b c", "delay": 1, "drop": true}."""

    text: str = ""
    tool: str = ""  # call this tool with `input`, after any text
    input: Json = field(default_factory=dict)  # <count> in it is the number of the request
    also: list[Json] = field(default_factory=list)  # more calls, each a `tool` and an `input`
    usage: Json = field(default_factory=dict)  # overrides the default token counts
    id: str | None = None  # of the reply, for a gateway that gives them all the same
    status: int = 200  # any other value: an HTTP error whose message is `text`
    error: str = ""  # error type; with status 200 it is sent inside the stream
    headers: dict[str, str] = field(default_factory=dict)  # an empty value leaves one out
    hang: float = 0  # seconds of silence before the response starts
    delay: float = 0  # seconds between stream events; text streams word by word
    drop: bool = False  # cut the connection before the last block is finished
    body: Json = field(default_factory=dict)  # more keys for an OpenAI or Gemini error
    raw: str | None = None  # the whole body, as a gateway would send it; JSON unless `headers` say
    at_once: bool = False  # turn off Nagle's algorithm, whose 40 ms would hide what is timed
    times: int = 1  # how many requests this step answers; -1 is all of them


@dataclass
class Request:
    text: str  # the last thing typed; empty if the request only carries tool results
    tool_results: list[str]
    model: str
    stream: bool
    notices: int = 0  # texts from fleet-atc anywhere in its messages
    time: float = field(default_factory=time.time)
    status: int = 200  # of its answer
    tool: str = ""  # that its answer called
    dropped: bool = False  # its answer was cut off


def notices_in(messages: list[Json]) -> int:
    return json.dumps(messages).count("[fleet-atc]")


@dataclass
class Conversation:
    steps: list[Step] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)

    def answer(self, request: Request) -> Step:
        self.requests.append(request)
        if not self.steps:
            return Step(text="OK")
        step = self.steps[0]
        request.status, request.tool, request.dropped = step.status, step.tool, step.drop
        step.times -= 1
        if step.times == 0:
            self.steps.pop(0)
        numbered = json.dumps(step.input).replace("<count>", str(len(self.requests)))
        return replace(step, input=json.loads(numbered))
