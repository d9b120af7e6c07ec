#!/usr/bin/env python3
"""Stand-ins for kraken.py, gh, bp and spur, chosen by the name that this is run under.

They keep their leases in ~/queues.json, and note each call in ~/queue-calls. A call that only a
worker may make is noted in ~/forbidden unless AS_WORKER is set, as is any that they do not know.
~/queue-fault makes them fail: it holds `hang`, `garbage` or an exit code.
"""

from __future__ import annotations

import fcntl
import json
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HOME = Path.home()
# What spur says of a guest's mail, for which it never has the receipt of a run.
REASONS: dict[str, Json] = {
    "claimed": {"reason": "outcome-unknown"},
    "delivered": {"reason": "outcome-unknown"},
    "failed": {"reason": "delivery-failed"},
}


def show(value: object) -> int:
    print(json.dumps(value))
    return 0


def as_worker() -> None:
    if "AS_WORKER" not in os.environ:
        raise PermissionError


def comment(task: Json, worker: str, prose: str, kind: str) -> None:
    """What kraken posts: a line that says who wrote it, the words, and a hidden marker."""
    parts = [f"> 🐙 **Kraken worker `{worker}`** — not a person.", prose]
    parts.append(f"<!-- kraken {json.dumps({'type': kind})} -->")
    task.setdefault("comments", []).append("\n\n".join(parts))


def kraken(state: Json, words: list[str]) -> int:
    tasks: Json = state.setdefault("tasks", {})

    def having(wanted: str) -> list[Json]:
        return [{"number": int(n), **it} for n, it in tasks.items() if it["state"] == wanted]

    match words:
        case ["list-startable", "acme/tasks", "api"]:
            print("".join(f"{it['number']}\t{it['title']}\n" for it in having("queued")), end="")
        case ["status", "acme/tasks", "--project", "api", "--json"]:
            leased = having("in-progress")
            ages = [it | {"heartbeat_age_seconds": int(time.time() - it["at"])} for it in leased]
            held = {"review_queue": "awaiting-merge", "decision_queue": "needs-decision"}
            show({name: having(wanted) for name, wanted in held.items()} | {"in_flight": ages})
        case ["claim", "acme/tasks" as repo, issue, worker]:
            as_worker()
            tasks[issue] |= {"state": "in-progress", "worker": worker, "at": time.time()}
            claim = {"repo": repo, "issue": issue, "worker": worker}
            if session := os.environ.get("CLAUDE_CODE_SESSION_ID"):
                claim["session"] = session
            (HOME / ".kraken").mkdir(exist_ok=True)
            (HOME / f".kraken/claim-{worker}.json").write_text(json.dumps(claim))
        case ["release", "acme/tasks", issue, worker, reason]:
            (HOME / f".kraken/claim-{worker}.json").unlink(missing_ok=True)
            if tasks[issue].get("worker") != worker:
                return 10
            tasks[issue] |= {"state": "queued", "worker": None}
            comment(tasks[issue], worker, reason, "released")
        case ["escalate", "acme/tasks", issue, worker, file]:
            as_worker()
            (HOME / f".kraken/claim-{worker}.json").unlink(missing_ok=True)
            tasks[issue] |= {"state": "needs-decision", "worker": None}
            comment(tasks[issue], worker, Path(file).read_text(), "needs-decision")
        case ["reap", "acme/tasks"]:  # as if every lease had run out for the last time
            as_worker()
            for task in (it for it in tasks.values() if it["state"] == "in-progress"):
                task |= {"state": "needs-decision", "worker": None}
                comment(task, "reconciler", "Its workers keep dying.", "stale-claim")
        case _:
            raise PermissionError
    return 0


def gh(state: Json, words: list[str]) -> int:
    match words:
        case ["issue", "view", issue, "--repo", "acme/tasks", "--json", "comments"]:
            return show({"comments": [{"body": it} for it in state["tasks"][issue]["comments"]]})
        case ["issue", "comment", issue, "--repo", "acme/tasks", "--body", body]:
            task = state["tasks"][issue]
            if task["state"] != "needs-decision":
                raise PermissionError
            task |= {"state": "queued", "comments": [*task["comments"], body]}
            return 0
    raise PermissionError


def bp(state: Json, words: list[str]) -> int:
    orders: Json = state.setdefault("orders", {})
    match words:
        case ["fleet", "roster", "-o", "json"]:
            held = {it["claim"]["worker"]: key for key, it in orders.items() if it.get("claim")}
            rows = [it | {"task": held.get(it["worker"])} for it in state.get("listeners", [])]
            return show({"ok": True, "documents": rows})
        case ["task", "ready", *flags, "-o", "json"] if flags in ([], ["--all"]):
            # Only this listing has the prefix of an order that was never published.
            free = {key: it for key, it in orders.items() if not it.get("claim")}
            ready = [{"doc_id": f"drafts.{key}", **it} for key, it in free.items()]
            return show({"docs": ready if flags else ready[:50]})
        case ["task", "get", key, "-o", "json"]:
            claim = orders[key].get("claim")
            life = "in_progress" if claim else "open"
            return show({"doc": {"lifecycle_status": life, "claim": claim}})
        case ["task", "claim", key, worker]:
            as_worker()
            now = datetime.now(UTC).isoformat()
            orders[key]["claim"] = {"worker": worker, "epoch": 4, "ts_iso": now}
            return 0
        case ["task", "release", key, worker, epoch, "--yes", "-o", "json"]:
            if [orders[key]["claim"][it] for it in ("worker", "epoch")] != [worker, int(epoch)]:
                return 6
            orders[key] = {"assignee": None}
            return show({"ok": True})
        case ["listen", "task"]:
            as_worker()
            return -1
    raise PermissionError


def spur(state: Json, words: list[str]) -> int:
    guests = Path(".spur/run/guests")
    match words:
        case ["--version"]:
            return 0
        case ["message", "inbox", "--agent", guest, "--json"]:
            mail = [it for it in state.get("mail", []) if it["toId"] == guest]
            messages = [REASONS.get(it["status"], {}) | it for it in mail[::-1][:100]]
            return show({"messages": messages, "count": len(messages)})
        case ["agent", "join", "--id", guest]:
            as_worker()
            guests.mkdir(parents=True, exist_ok=True)
            record = {"id": guest, "sessionId": os.environ["CLAUDE_CODE_SESSION_ID"], "pid": None}
            (guests / f"{guest}.json").write_text(json.dumps(record))
            return 0
        case ["agent", "wait", "--inbox", _]:
            as_worker()
            return -1
        case ["agent", "leave", guest, "--json"]:
            (guests / f"{guest}.json").unlink()
            return show({"left": guest})
    raise PermissionError


def note(name: str) -> None:
    with (HOME / name).open("a") as file:
        print(Path(sys.argv[0]).name, *sys.argv[1:], file=file)


def main() -> int:
    note("queue-calls")
    fault = HOME / "queue-fault"
    match fault.read_text() if fault.exists() else "":
        case "":
            pass
        case "hang":
            time.sleep(600)
        case "garbage":
            print("<html>Unicorn!</html>")
            return 0
        case code:
            print("gh-failure stage=list", file=sys.stderr)
            return int(code)
    program = {"kraken.py": kraken, "gh": gh, "bp": bp, "spur": spur}[Path(sys.argv[0]).name]
    with (HOME / "queues.json").open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        state = json.load(file)
        try:
            result = program(state, sys.argv[1:])
        except PermissionError:
            note("forbidden")
            return 2
        file.seek(0)
        json.dump(state, file)
        file.truncate()
    if result < 0:  # it waits for work
        time.sleep(600)
    return result


if __name__ == "__main__":
    sys.exit(main())
