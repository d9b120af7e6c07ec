#!/usr/bin/env python3
"""A stand-in for `logicsrc fleet hook EVENT`, for sessions that are roots.

It has the habits of the reference tool that matter to a supervisor. It knows a conversation and
never a process. So `/clear` makes a second member and ends no first, a resumed conversation is
its old member even if that has ended, and a member that has started is never checked again.
"""

from __future__ import annotations

import json
import socket
import sys
import time
from pathlib import Path
from typing import Any

HOME = Path.home() / ".openfleet"


def save(path: Path, value: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    draft.rename(path)


def once(fleet: str, event: str, member: str, **rest: str) -> None:
    folder = HOME / "fleets" / fleet
    (folder / "marks").mkdir(exist_ok=True)
    try:
        (folder / "marks" / f"{event}.{member}").touch(exist_ok=False)
    except FileExistsError:
        return
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    line = {"at": at, "event": event, "fleet": fleet, "host": socket.gethostname(), "by": member}
    with (folder / "ledger.jsonl").open("a") as ledger:
        ledger.write(json.dumps(line | {"member": member} | rest) + "\n")


def main() -> None:
    event, payload = sys.argv[-1], json.load(sys.stdin)
    conversation = payload["session_id"]
    path = HOME / "sessions" / f"{conversation}.json"
    if path.exists():
        seat = json.loads(path.read_text())
        fleet, member = seat["fleet"], seat["member"]
        if event == "UserPromptSubmit":
            once(fleet, "member.start", member, session=conversation, engine="claude-code")
        elif event == "SessionEnd" and payload["reason"] in ("other", "prompt_input_exit"):
            once(fleet, "member.end", member, state="done")
    elif event == "SessionStart":
        names = {"fleet": (HOME / "current").read_text().strip(), "member": conversation}
        record = {"openfleet": "0.1", "sysop": "me", "engine": "claude-code"} | names
        place = HOME / "fleets" / names["fleet"] / "members" / f"{conversation}.json"
        save(place, record)
        save(path, {"record": record, "recordPath": str(place), "kind": "root"} | names)


if __name__ == "__main__":
    main()
