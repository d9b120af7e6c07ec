"""The Gemini generateContent wire format, for model_api.py."""

from __future__ import annotations

import json

from openai_api import USAGE
from steps import Json, Request, Step, notices_in


def request_of(body: Json, model: str) -> Request:
    parts = body["contents"][-1]["parts"]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    return Request(
        text=parts[-1].get("text", "").strip(),
        tool_results=[str(result.get("output", result)) for result in results],
        model=model,
        stream=True,
        notices=notices_in(body["contents"]),
    )


def side_reply() -> Json:
    """One answer for the router, the next-speaker check and the token count."""
    verdict = {"complexity_reasoning": "", "complexity_score": 90, "next_speaker": "user"}
    return reply(Step(text=json.dumps(verdict))) | {"totalTokens": USAGE["input"]}


def error(step: Step) -> Json:
    return {"error": {"code": step.status, "status": step.error, "message": step.text} | step.body}


def reply(step: Step) -> Json:
    call = {"functionCall": {"name": step.tool, "args": step.input}}
    content = {"role": "model", "parts": [call if step.tool else {"text": step.text}]}
    used = USAGE | step.usage
    usage = {
        "promptTokenCount": used["input"],
        "cachedContentTokenCount": used["cached"],
        "candidatesTokenCount": used["output"],
        "totalTokenCount": used["input"] + used["output"],
    }
    return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
