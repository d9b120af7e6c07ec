#!/usr/bin/env python3
"""A bridge for fleet-atc's signed webhook, which answers through `fleet-atc answer`.

    BRIDGE_SECRET=whsec_... ./bridge.py

`fleet-atc policy secret` makes a secret. The bridge puts each question to whoever is at its
terminal. Replace `ask` to use a chat of your own.
"""

import base64
import hmac
import json
import os
import queue
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

SECRET = os.environ["BRIDGE_SECRET"]
ENCODED = SECRET.removeprefix("whsec_")
# fleet-atc takes the base64 with or without its padding, and any other secret as it is.
KEY = base64.b64decode(ENCODED + "==") if ENCODED != SECRET else SECRET.encode()
NEEDS: queue.Queue[dict[str, Any]] = queue.Queue()
SEEN: set[str] = set()


def ask(need: dict[str, Any]) -> str:
    """Returns the person's answer, or nothing. An agent wrote the text, so it is quoted."""
    for question in need["questions"] or [need]:
        print(f"{need['name']!r} asks {question['text']!r} {question['options']!r}")
    return input("> ").strip()


class Hook(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(min(int(self.headers.get("content-length", 0)), 1 << 20))
        message, sent = self.headers.get("webhook-id", ""), self.headers.get("webhook-timestamp", "")
        digest = hmac.digest(KEY, f"{message}.{sent}.".encode() + body, "sha256")
        signature = self.headers.get("webhook-signature", "").encode()
        is_signed = hmac.compare_digest(signature, b"v1," + base64.b64encode(digest))
        is_good = is_signed and abs(time.time() - int(sent)) < 300
        self.send_response(204 if is_good else 401)
        self.end_headers()
        if is_good and message not in SEEN:
            SEEN.add(message)
            event = json.loads(body)
            if event["type"] == "need.opened":
                NEEDS.put(event["data"])


def main() -> None:
    threading.Thread(target=HTTPServer(("127.0.0.1", 8787), Hook).serve_forever, daemon=True).start()
    while True:
        need = NEEDS.get()
        # Nobody should approve what they have not seen whole.
        is_partial = need["form"] in ("permission", "plan") and not need["whole"]
        if need["form"] and not is_partial and (answer := ask(need)):
            program = os.environ.get("FLEET_ATC", "fleet-atc")
            subprocess.run([program, "answer", need["id"], "--", answer], check=False)


if __name__ == "__main__":
    main()
