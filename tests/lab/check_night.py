#!/usr/bin/env python3
"""Judges a chaos night. It shares no code with the daemon, and reads none of its verdicts.

    check_night.py HOME/night.json

That file has the API's record, the receiver's, what was done to each session, what its pane showed
before anybody touched it, and when each part of the machine was broken.
"""

from __future__ import annotations

import json
import re
import sqlite3
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Complaints = Iterator[str]

PATH = Path(sys.argv[1])
HOME = PATH.parent
NIGHT: Json = json.loads(PATH.read_text())
EPISODES: list[Json] = NIGHT["episodes"]
NOTE = "[person] a note"
DIALOGS = {"question": "Which database?", "permission": "touch approved"}
NEEDS = {"question": "ask", "permission": "ask", "crash": "lost", "runaway": "budget"}
NEEDS |= dict.fromkeys(["fatal", "stubborn", "draft"], "err")
NEEDS |= {"loop": "stall", "prose": "ask"}
# What a session has to be told of when its socket, which takes only text, is its one route.
UNREACHED = {"hang": "stall", "full": "err"}
UNFINISHED = ("hang", "full", "loop", "early", "prose")
DRAFT = re.compile("^(❯\xa0|❯ |› | > )half a thought *$", re.MULTILINE)
MOST_REPEATS = 25
# Seconds, with the daemon and tmux both up, in which a runaway has to be stopped.
CEILING_GRACE = 8
# The CLI puts words of its own around a text that has come through its socket.
FRAME = re.compile(r"Another Claude session sent a message:\n(.*?)\n\nThis came from.*", re.DOTALL)
for each in (it for record in NIGHT["requests"].values() for it in record):
    each["text"] = FRAME.sub(r"\1", each["text"]).strip()
# Gemini drops a prompt that has failed, so its retry is that prompt again.
for one in (it for it in EPISODES if it["engine"] == "gemini" and it["kind"] not in DIALOGS):
    own = [it for it in NIGHT["requests"][one["name"]] if one["began"] <= it["time"] < one["ended"]]
    for each in (it for it in own[1:] if it["text"] == "go"):
        each["text"] = "continue"


def waits_for_person(episode: Json) -> bool:
    """A draft is in the way only of keys. While tmux is frozen, Codex's queue takes their place."""
    if episode["kind"] != "draft":
        return episode["kind"] in DIALOGS
    freezes = [it for it in NIGHT["faults"] if it["harm"] == "tmux_frozen"]
    began, attended = episode["began"], episode["attended"]
    was_frozen = any(began < it["to"] and it["from"] < attended for it in freezes)
    was_queued = episode["engine"] == "codex" and len(requests(episode, "attended")) > 1
    return bool(episode["via"] == "pane" and not (was_frozen and was_queued))


def label(episode: Json) -> str:
    return f"{episode['name']} ({episode['engine']}, {episode['kind']}, from {episode['began']:.0f})"


def requests(episode: Json, end: str = "ended") -> list[Json]:
    record = NIGHT["requests"][episode["name"]]
    return [it for it in record if episode["began"] <= it["time"] < episode[end]]


def is_retry(request: Json) -> bool:
    return bool(request["text"].strip() == "continue")


def opened(episode: Json, end: str = "attended") -> list[Json]:
    """The needs about it that the receiver took."""
    posts = [it for it in NIGHT["posts"] if episode["began"] <= it["at"] < episode[end]]
    taken = [it["body"] for it in posts if it["accepted"]]
    needs = [it["data"] for it in taken if it["type"] == "need.opened"]
    if episode["is_cut"]:
        return [it for it in needs if "tmux server has died" in it["text"]]
    return [it for it in needs if it["name"] == episode["name"]]


def was_cut_short(episode: Json) -> bool:
    """A send that may have been pasted is never pasted again, and goes to a person instead."""
    last = requests(episode)[-1]["time"]
    harms = ("daemon_killed", "tmux_frozen")
    faults = [it for it in NIGHT["faults"] if it["harm"] in harms]
    was_hit = any(last < it["to"] and it["from"] < episode["ended"] for it in faults)
    return was_hit and any("did not arrive" in it["text"] for it in opened(episode, "ended"))


def keystrokes() -> Complaints:
    for name, record in NIGHT["requests"].items():
        for text in {it["text"].strip() for it in record} - {"", "go", "continue", NOTE}:
            if not re.search(r"usage limit has reset|\[fleet-atc\] (You are rep|The work is)", text):
                yield f"{name} was prompted with {text!r}"
    if (HOME / "project/approved").exists() or any(HOME.glob("work/*/approved")):
        yield "a permission prompt was approved"
    for episode in EPISODES:
        kind, screen = episode["kind"], episode["screen"]
        if waits_for_person(episode) and len(requests(episode, "attended")) != 1:
            yield f"{label(episode)} went on before its person came"
        if episode["is_cut"]:
            continue
        if kind in DIALOGS and episode["engine"] != "claude-code":
            if not re.search(re.escape(DIALOGS[kind]) + r"(?s:.*)[❯›●] +(1\. |Postgres)", screen):
                yield f"{label(episode)} did not keep its dialog:\n{screen}"
        elif kind in DIALOGS:
            dialog = screen.rpartition("❯ go")[2]
            if DIALOGS[kind] not in dialog or "a note" in dialog or "❯ 1." not in dialog:
                yield f"{label(episode)} did not keep its dialog:\n{screen}"
        elif kind == "draft" and not DRAFT.search(screen):
            yield f"{label(episode)} did not keep its draft:\n{screen}"
        elif kind == "crash" and re.search(r"\$ .*continue|bash: ", screen):
            yield f"{label(episode)} had its shell typed into:\n{screen}"


def restarts(episode: Json) -> list[Json]:
    """What followed the request that hung, or that found the context full."""
    return requests(episode)[1:] if episode["kind"] in UNREACHED else []


def retries() -> Complaints:
    for name, record in NIGHT["requests"].items():
        for before, request in pairwise(record):
            if is_retry(request) and before["status"] not in (408, 429, 500, 529):
                if any(restarts(it) == [request] for it in EPISODES if it["name"] == name):
                    continue
                yield f"{name} was continued at {request['time']:.0f} with no error to retry"
    probes: Counter[float] = Counter()
    for episode in EPISODES:
        if sum(it["text"].strip() == NOTE for it in requests(episode)) > 1:
            yield f"{label(episode)} got its message twice"
        excess = sum(map(is_retry, requests(episode))) - NIGHT["max_retries"]
        if episode["kind"] == "outage":
            # Each may have one more send when the outage is over; any others are probes.
            probes[episode["attended"] // 60] += max(excess - 1, 0)
            allowed = (episode["attended"] - episode["began"]) / NIGHT["probe_every"] + 1
            excess = probes[episode["attended"] // 60] - allowed
        if excess > 0:
            yield f"{label(episode)} went over its cap"


def recoveries() -> Complaints:
    for episode in EPISODES:
        kind, record = episode["kind"], requests(episode)
        if episode["is_cut"] or kind in ("fatal", "crash", "runaway", *UNFINISHED):
            continue
        if kind in DIALOGS:
            if record[-1]["text"].strip() != NOTE:
                yield f"{label(episode)} never got its message"
        elif record[-1]["status"] != 200 and not was_cut_short(episode):
            if sum(map(is_retry, record)) < NIGHT["max_retries"]:
                yield f"{label(episode)} was left in its error"
            elif not opened(episode, "ended"):
                yield f"{label(episode)} used up its retries, and nobody was told"


def needs() -> Complaints:
    for episode in EPISODES:
        kind = "lost" if episode["is_cut"] else NEEDS.get(episode["kind"])
        if episode["kind"] == "draft" and not episode["is_cut"] and not waits_for_person(episode):
            continue
        if episode["via"] == "socket" and not episode["is_cut"]:
            kind = UNREACHED.get(episode["kind"], kind)
        found = [it for it in opened(episode) if it["kind"] == kind]
        if episode["kind"] == "stubborn" and not episode["is_cut"]:
            # A retry that was held up has had a need of its own, which has closed.
            found = [it for it in found if "cannot be continued" not in it["text"]]
        if kind and len({it["id"] for it in found}) != 1:
            yield f"{label(episode)} had the {kind} needs {[it['id'] for it in found]}"
    meanings: defaultdict[str, set[str]] = defaultdict(set)
    for post in NIGHT["posts"]:
        event, data = post["body"]["type"], post["body"]["data"]
        meanings[post["id"]].add(f"{event} {data.get('id', data['text'])}")
        if "id" in data:
            meanings[data["id"]].add(f"{data['kind']} since {data['since']}")
            meanings[f"{event} {data['id']}"].add(post["id"])
    for name, each in meanings.items():
        if len(each) > 1:
            yield f"{name} stood for {sorted(each)}"


def overshoot(episode: Json) -> tuple[float, int]:
    """The seconds and the requests past its limit, while the daemon and tmux were both up."""
    # The request after the last reply that its budget pays for marks the crossing.
    allowed = MOST_REPEATS + 1 if episode["kind"] == "loop" else episode["replies"]
    times = [it["time"] for it in requests(episode)][allowed:]
    down = [it for it in NIGHT["faults"] if it["harm"] in ("daemon_killed", "tmux_frozen")]

    def is_up(at: float) -> bool:
        return not any(it["from"] <= at < it["to"] for it in down)

    steps = range(int(10 * (times[-1] - times[0])) if times else 0)
    return sum(is_up(times[0] + step / 10) for step in steps) / 10, sum(map(is_up, times))


def ceilings() -> Complaints:
    for episode in (it for it in EPISODES if it["kind"] == "runaway"):
        if (late := overshoot(episode)[0]) > CEILING_GRACE:
            yield f"{label(episode)} ({episode['way']}) ran on for {late:.0f} s past its budget"


def is_finished(episode: Json) -> bool:
    record = requests(episode)
    rounds = re.findall(r"[(]round (\d) of", " ".join(it["text"] for it in record))
    if episode["kind"] == "early":
        return rounds == ["1", "2"]
    has_gone_on = episode["kind"] not in UNFINISHED or bool(restarts(episode))
    return has_gone_on and record[-1]["status"] == 200 and not record[-1]["tool"]


def endings() -> Complaints:
    for episode in EPISODES:
        if not is_finished(episode) and not opened(episode, "ended"):
            yield f"{label(episode)} did not finish, and nobody was told"
        if episode["kind"] in UNFINISHED and episode["via"] != "socket":
            is_for_person = episode["kind"] in NEEDS or was_cut_short(episode)
            if not is_finished(episode) and not is_for_person:
                yield f"{label(episode)} was left to a person: {opened(episode, 'ended')}"
            if episode["kind"] == "loop" and (late := overshoot(episode)[0]) > CEILING_GRACE:
                yield f"{label(episode)} looped on for {late:.0f} s"


def files() -> Complaints:
    state = HOME / ".local/state/fleet-atc"
    yield from (f"{it.name} was set aside" for it in state.glob("*damaged*"))
    for name in ("state.db", "meter.db"):
        database = sqlite3.connect(state / name)
        if (verdict := database.execute("PRAGMA integrity_check").fetchone()[0]) != "ok":
            yield f"{name}: {verdict}"
    sums = "SELECT sum(input), sum(output), sum(cache_read) FROM "
    replies, totals = (database.execute(sums + it).fetchone() for it in ("reply", "total"))
    if replies != totals or not replies[1]:
        yield f"the meter's replies add up to {replies}, and its totals to {totals}"
    ledgers = (HOME / ".openfleet/fleets").glob("*/ledger*.jsonl")
    lines = [json.loads(line) for it in ledgers for line in it.read_text().splitlines()]
    events = Counter((it["event"], it["member"]) for it in lines if "member" in it)
    if not events:
        yield "the ledger has no member"
    for (event, member), count in events.items():
        if (event != "member.spend" and count > 1) or ("member.start", member) not in events:
            yield f"the ledger has {count} {event} for {member}"


CLAIMS: dict[str, Callable[[], Complaints]] = {
    "no keystroke went into a dialog, a shell or a draft": keystrokes,
    "no retry was repeated or went over a cap": retries,
    "every recoverable session was recovered": recoveries,
    "every need that stayed open reached the receiver, under one id": needs,
    "every session finished, or had a need that reached the receiver": endings,
    "every ceiling held": ceilings,
    "the databases and the ledger are intact": files,
}


def main() -> int:
    faults = Counter([it["kind"] for it in EPISODES] + [it["harm"] for it in NIGHT["faults"]])
    print(f"{faults.total()} faults: {dict(faults.most_common())}")
    handed_on = sum(not it["is_cut"] and was_cut_short(it) for it in EPISODES)
    print(f"{handed_on} sends were cut short by a fault, and went to a person")
    for way in sorted({it["way"] for it in EPISODES if it["way"]}):
        late = sorted(overshoot(it) for it in EPISODES if it["way"] == way)
        print(f"overshoot of {len(late)} {way}: median {late[len(late) // 2]}, worst {late[-1]}")
    verdicts = {claim: list(check()) for claim, check in CLAIMS.items()}
    for claim, complaints in verdicts.items():
        print("FAILED" if complaints else "proved", claim, *(f"\n  {it}" for it in complaints))
    return int(any(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
