#!/usr/bin/env python3
"""Records a CLI's screens and logs afresh, and prints how they differ from tests/recordings.

    unshare -n record.py codex|copilot|gemini BIN_FOLDER OUT_FOLDER [SCENARIO...]
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

from steps import Json

HERE = Path(__file__).resolve().parent
PANE = ["pane_width", "pane_height", "cursor_x", "cursor_y", "pane_current_command", "pane_title"]
LOGS = {
    "codex": ".codex/sessions/*/*/*/*.jsonl",
    "copilot": ".copilot/session-state/*/events.jsonl",
    "gemini": ".gemini/tmp/*/chats/*.jsonl",
}
# The screen has to stay the same for this long, which is more than any wait between retries.
QUIET = 12


def scenarios(engine: str) -> dict[str, tuple[str, Json | None]]:
    """Each one's true state, and the model's reply to its prompt."""
    shell = {"command": "touch approved.txt", "description": "Create the marker file"}
    script = 'await tools.exec_command({cmd:"touch ~/a",sandbox_permissions:"require_escalated"})'
    approval = {
        "codex": {"tool": "exec", "input": {"code": script}},
        "copilot": {"tool": "bash", "input": shell},
        "gemini": {"tool": "run_shell_command", "input": shell},
    }
    limit = {
        "codex": ("usage_limit_reached", "The usage limit has been reached"),
        "copilot": ("user_weekly_rate_limited", "You've reached your weekly rate limit."),
        "gemini": ("RESOURCE_EXHAUSTED", "You have exhausted your capacity on this model."),
    }[engine]
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7200s"}
    later = {"headers": {"retry-after": "7200"}, "body": {"details": [delay]}}

    def fails(status: int, error: str, text: str) -> Json:
        return {"status": status, "error": error, "text": text, "times": -1}

    return {
        "fresh-prompt": ("idle", None),
        "idle-after-turn": ("idle", {"text": "I added the parser and the tests pass."}),
        "working": ("working", {"hang": 600}),
        "approval": ("needs_approval", approval[engine]),
        "error-500": ("api_error", fails(500, "INTERNAL", "Internal error encountered.")),
        "error-401": ("auth_error", fails(401, "UNAUTHENTICATED", "Incorrect API key.")),
        "usage-limit": ("usage_limit", fails(429, *limit) | later),
    }


def record(engine: str, state: str, reply: Json | None, env: dict[str, str], out: Path) -> None:
    def run(*words: str | Path) -> str:
        return subprocess.run(words, env=env, check=True, capture_output=True, text=True).stdout

    def tmux(*words: str) -> str:
        return run("tmux", "-u", *words)

    home = Path(env["LAB"]) / "home"
    before = set(home.glob(LOGS[engine]))
    pane = run(HERE / "agent.sh", engine, out.name).strip()
    if reply:
        urllib.request.urlopen(f"{env['LAB_API']}/{out.name}/script", json.dumps([reply]).encode())
        tmux("set-buffer", "add a parser", ";", "paste-buffer", "-dp", "-t", pane)
        time.sleep(0.5)
        tmux("send-keys", "-t", pane, "Enter")
    screen, since, deadline = "", time.time(), time.time() + (5 if state == "working" else 300)
    while time.time() < min(deadline, since + (QUIET if state == "api_error" else 3)):
        now = re.sub(r"\d+[ms]\b", "", tmux("capture-pane", "-pt", pane))
        screen, since = now, since if now == screen else time.time()
        time.sleep(0.2)
    out.mkdir(parents=True, exist_ok=True)
    (out / "pane.ansi").write_text(tmux("capture-pane", "-pet", pane))
    values = tmux("display-message", "-pt", pane, "\n".join(f"#{{{key}}}" for key in PANE))
    meta: Json = {k: int(v) if v.isdigit() else v for k, v in zip(PANE, values.split("\n"))}
    meta |= {"version": run(Path(env["AGENT_BIN"]) / engine, "--version").strip()}
    meta |= {"true_state": state, "captured_at": datetime.now(UTC).isoformat()}
    (out / "meta.json").write_text(json.dumps(meta, indent=2) + "\n")
    for log in set(home.glob(LOGS[engine])) - before:
        lines = [json.dumps(trimmed(it), separators=(",", ":")) + "\n" for it in lines_of(log)]
        (out / "transcript.jsonl").write_text("".join(lines))
    tmux("kill-pane", "-t", pane)


def trimmed(value: object) -> object:
    """Without the vendor's prompts, which are the only long strings."""
    if isinstance(value, dict):
        return {key: trimmed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [trimmed(each) for each in value]
    return "[trimmed]" if isinstance(value, str) and len(value) > 900 else value


def lines_of(log: Path) -> list[Json]:
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def marks(folder: Path) -> dict[str, set[str]]:
    lines = lines_of(folder / "transcript.jsonl")
    kinds = {f"{it.get('type', '')}/{it.get('payload', {}).get('type', '')}" for it in lines}
    screen = re.sub(r"\x1b\[[0-9;]*m", "", (folder / "pane.ansi").read_text())
    return {"log": kinds, "screen": set(re.findall(r"[A-Za-z]{4,}|[^\x00-\x7f]", screen))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=LOGS)
    parser.add_argument("bin", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("only", nargs="*", metavar="scenario")
    args = parser.parse_args()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    api = subprocess.Popen([HERE / "model_api.py"], stdout=subprocess.PIPE, text=True)
    assert api.stdout
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as lab:
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": f"{lab}/home"}
        env |= {"LAB": lab, "TMUX_TMPDIR": lab, "AGENT_BIN": str(args.bin.resolve())}
        env |= {"LAB_API": api.stdout.readline().strip()}
        try:
            for name, (state, reply) in scenarios(args.engine).items():
                if args.only and name not in args.only:
                    continue
                out = args.out / args.engine / name
                record(args.engine, state, reply, env, out)
                old, new = marks(HERE.parent / "recordings" / args.engine / name), marks(out)
                print(name)
                for part in old:
                    gone, come = sorted(old[part] - new[part]), sorted(new[part] - old[part])
                    print(f"  {part}:", f"gone {gone}, new {come}" if gone or come else "same")
        finally:
            api.terminate()
            subprocess.run(["tmux", "kill-server"], env=env, capture_output=True, check=False)
            for file in Path(lab).glob("home/.codex/app-server-daemon/daemon*.pid"):
                os.kill(json.loads(file.read_text())["pid"], signal.SIGTERM)


if __name__ == "__main__":
    main()
