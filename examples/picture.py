#!/usr/bin/env python3
"""Draws docs/top.svg from the real `top`, in the middle of the demo."""

import re
import subprocess
import tempfile
import time
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, ROWS = 104, 23
CELL, LINE, MARGIN = 8.4, 19, 14
PAGE, INK = "#161a21", "#dfe3ea"
COLOURS = {1: "#f0715c", 2: "#5cc48d", 3: "#f0be4d", 6: "#5fc3d8"}
# The codes that end each style.
ENDS = {22: {1, 2}, 27: {7}}


def capture() -> str:
    subprocess.run(["cargo", "build", "--locked", "--example", "demo"], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:

        def tmux(*args: str) -> str:
            command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{scratch}/socket", *args]
            return subprocess.run(command, check=True, capture_output=True, text=True).stdout

        demo = str(ROOT / "target/debug/examples/demo")
        tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), demo)
        try:
            tmux("send-keys", "Enter")
            time.sleep(31)
            return tmux("capture-pane", "-p", "-e", "-N")
        finally:
            tmux("kill-server")


def restyle(codes: list[int], styles: set[int], colour: str) -> str:
    """Changes `styles`, and returns the colour."""
    while codes:
        code = codes.pop(0)
        if code == 0:
            styles.clear()
        if code in (0, 39):
            colour = INK
        elif code == 38:
            colour, codes = COLOURS.get(codes[1], INK), codes[2:]
        elif code in range(30, 38):
            colour = COLOURS.get(code - 30, INK)
        else:
            styles.add(code)
            styles -= ENDS.get(code, set())
    return colour


def draw(screen: str) -> str:
    width, height = COLUMNS * CELL + 2 * MARGIN, ROWS * LINE + 2 * MARGIN
    shapes = [f'<rect width="100%" height="100%" rx="8" fill="{PAGE}"/>']
    styles: set[int] = set()
    colour = INK
    for row, line in enumerate(screen.splitlines()):
        x, y = float(MARGIN), MARGIN + row * LINE
        for codes, text in re.findall(r"\x1b\[([0-9;]*)m|([^\x1b]+)", line):
            if not text:
                colour = restyle([int(code or 0) for code in codes.split(";")], styles, colour)
                continue
            length = len(text) * CELL
            if 7 in styles:
                box = f'x="{x:.1f}" y="{y}" width="{length + 0.5:.1f}" height="{LINE}"'
                shapes.append(f'<rect {box} fill="#333c4d"/>')
            look = ' font-weight="bold"' * (1 in styles) + ' opacity=".6"' * (2 in styles)
            if text.strip():
                place = f'x="{x:.1f}" y="{y + 14}" textLength="{length:.1f}"'
                words = escape(text).replace(" ", "\N{NO-BREAK SPACE}")
                shapes.append(f'<text {place} fill="{colour}"{look}>{words}</text>')
            x += length
    font = 'font-family="DejaVu Sans Mono, Menlo, monospace" font-size="14"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" {font}>'
    return "\n".join([head, *shapes, "</svg>\n"])


if __name__ == "__main__":
    (ROOT / "docs/top.svg").write_text(draw(capture()), encoding="utf-8")
