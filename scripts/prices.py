#!/usr/bin/env python3
"""Writes policy/prices.toml from LiteLLM's table of prices and prices-extra.toml.

    scripts/prices.py                  from the LiteLLM version that prices-extra.toml names
    scripts/prices.py --check          exits 1 if the file is not what would be written

To take newer prices, raise `litellm` in prices-extra.toml. The package is only downloaded, with
pip, and its table read: none of its code is installed or run.
"""

from __future__ import annotations

import argparse
import difflib
import json
import re
import subprocess
import sys
import tomllib
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

Entry = dict[str, Any]  # of LiteLLM's table
Row = dict[str, Any]  # of ours

ROOT = Path(__file__).resolve().parent.parent
TARGET = ROOT / "policy/prices.toml"
EXTRA = ROOT / "scripts/prices-extra.toml"
DOWNLOADS = ROOT / "target/litellm"
TABLE = "litellm/model_prices_and_context_window_backup.json"

# A maker's own price comes before Copilot's.
PROVIDERS = ("anthropic", "openai", "gemini", "github_copilot")
# Those that no agent runs on, and a preview whose prices in the table disagree with each other.
LEFT_OUT = re.compile(
    r"^(ft:|gpt-3|gpt-4(-|$)|gemini-exp|gemini-gemma|learnlm|lyria|genie)"
    r"|audio|tts|search|computer-use|robotics|omni|container|rosalind|-law$|-healthcare$"
    r"|claude-mythos-preview"
)
DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")
INPUT, OUTPUT = "input_cost_per_token", "output_cost_per_token"
# Each has LiteLLM's key, and the multiple of `input` that it is when left out.
CACHE = {
    "cache_write_5m": ("cache_creation_input_token_cost", Decimal("1.25")),
    "cache_write_1h": ("cache_creation_input_token_cost_above_1hr", Decimal(2)),
    "cache_read": ("cache_read_input_token_cost", Decimal("0.1")),
}
TIERS = ("flex", "ultrafast")

HEAD = """\
# List prices in US dollars for a million tokens. docs/spend.md says what each key means. A [[price]]
# entry in a user's policy.toml has the same keys, and comes before these.
#
# Written by scripts/prices.py from the table in LiteLLM {litellm} (MIT licence) and from
# scripts/prices-extra.toml. Change that file, and run the script.

web_search = {web_search}  # each
us_only = {us_only}  # multiplies the token rates when inference is kept in the US
unpriced = "{unpriced}"  # a model that is not listed costs as much as this one
family = "claude-"  # these names are matched without a prefix, a date or a revision
"""


def download(version: str) -> dict[str, Entry]:
    pattern = f"litellm-{version}-*.whl"
    if not any(DOWNLOADS.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        wanted = ["--only-binary=:all:", f"--dest={DOWNLOADS}", f"litellm=={version}"]
        subprocess.run(pip + wanted, check=True)
    with zipfile.ZipFile(next(DOWNLOADS.glob(pattern))) as wheel:
        table: dict[str, Entry] = json.loads(wheel.read(TABLE), parse_float=Decimal)
    return table


def name_of(key: str) -> str:
    """As `plain` in src/policy/prices.rs has it."""
    name = key.rpartition("/")[2]
    return DATE.sub("", name).replace(".", "-") if name.startswith("claude-") else name


def per_million(cost: Decimal | int) -> Decimal:
    return round(Decimal(cost) * 1_000_000, 6)


def ratio(cost: Decimal | None, base: Decimal) -> Decimal | None:
    """Unset if there is no such cost, or it makes no difference."""
    factor = round(cost / base, 3) if cost and base else None
    return None if factor == 1 else factor


def rates(entry: Entry) -> Row:
    row: Row = {"input": per_million(entry[INPUT]), "output": per_million(entry[OUTPUT])}
    for ours, (theirs, usual) in CACHE.items():
        if theirs in entry and per_million(entry[theirs]) != row["input"] * usual:
            row[ours] = per_million(entry[theirs])
    return row


def long_context(entry: Entry) -> Row:
    for key in entry:
        if entry[INPUT] and (found := re.fullmatch(rf"{INPUT}(_above_(\d+)k_tokens)", key)):
            prompt = entry[key] / entry[INPUT]
            output = entry.get(OUTPUT + found[1], entry[OUTPUT]) / entry[OUTPUT]
            return {
                "long_above": int(found[2]) * 1000,
                "long": round(prompt, 3),
                "long_output": None if output == prompt else round(output, 3),
            }
    return {}


def service_tiers(entry: Entry) -> Row:
    def factor(tier: str) -> Decimal | None:
        return ratio(entry.get(f"{INPUT}_{tier}"), entry[INPUT])

    if entry["litellm_provider"] != "openai":  # of the others' logs, only Claude's name a tier
        return {"fast": entry.get("provider_specific_entry", {}).get("fast")}
    others = {tier: factor(tier) for tier in TIERS if factor(tier)}
    return {"fast": factor("priority"), "tiers": others or None}


def bedrock_costs(table: dict[str, Entry]) -> dict[str, dict[str, Decimal]]:
    """For each model, the dearest input on each kind of Bedrock endpoint."""
    costs: dict[str, dict[str, Decimal]] = {}
    for key, entry in table.items():
        found = re.fullmatch(
            r"(?:([a-z-]+)\.|bedrock_mantle/)(?:anthropic|openai)\.(.+?)(?:-v\d(?::0)?)?", key
        )
        if found and entry.get(INPUT):
            kind = {"global": "global", "us-gov": "gov_cloud"}.get(found[1], "regional")
            known = costs.setdefault(name_of(found[2]), {})
            known[kind] = max(known.get(kind, Decimal(0)), per_million(entry[INPUT]))
    return costs


def from_litellm(table: dict[str, Entry]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for provider in PROVIDERS:
        for key, entry in sorted(table.items()):
            name = name_of(key)
            is_wanted = entry.get("litellm_provider") == provider and name not in rows
            is_model = entry.get("mode") in ("chat", "responses") and OUTPUT in entry
            if not is_wanted or not is_model or LEFT_OUT.search(name):
                continue
            row = rates(entry) | long_context(entry) | service_tiers(entry)
            undated = rows.get(DATE.sub("", name))
            if not undated or (undated["input"], undated["output"]) != (row["input"], row["output"]):
                rows[name] = row
    return rows


def combine(table: dict[str, Entry], extra: dict[str, Any]) -> dict[str, Row]:
    rows = from_litellm(table)
    for name, changes in extra["models"].items():
        rows[name] = rows.get(name, {}) | changes
    for name, costs in bedrock_costs(table).items():
        if row := rows.get(name):
            base = costs.pop("global", row["input"])
            row |= {kind: ratio(costs[kind], base) for kind in sorted(costs, reverse=True)}
    return rows | {name: rows[other] for name, other in extra["aliases"].items()}


def as_toml(value: Row | str | Decimal | int) -> str:
    if isinstance(value, dict):
        pairs = (f"{key} = {as_toml(it)}" for key, it in value.items() if it is not None)
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value) if isinstance(value, str) else f"{Decimal(value).normalize():f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes policy/prices.toml.")
    parser.add_argument("--check", action="store_true", help="only compare")
    is_check = parser.parse_args().check
    extra = tomllib.loads(EXTRA.read_text(), parse_float=Decimal)
    rows = combine(download(extra["litellm"]), extra)
    lines = (f"  {as_toml({'model': name} | rows[name])},\n" for name in sorted(rows))
    text = f"{HEAD.format(**extra)}\nprice = [\n{''.join(lines)}]\n"
    if not is_check:
        TARGET.write_text(text)
    elif changes := list(difflib.unified_diff(TARGET.read_text().splitlines(), text.splitlines())):
        sys.exit("\n".join([*changes, f"{TARGET} is out of date: run scripts/prices.py"]))


if __name__ == "__main__":
    main()
