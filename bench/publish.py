"""Writes the table of docs/performance.md and the chart docs/speed.svg from a run's figures."""

import json
import math
import re
import statistics
from html import escape
from pathlib import Path

import figures
from figures import Record, number
from timing import ROOT

PUBLISHED, PAGE, CHART = "bench/figures.json", "docs/performance.md", "docs/speed.svg"
TABLE = re.compile(r"(?<=<!-- speeds -->\n).*?(?=<!-- end -->)", re.DOTALL)
# Each has a contrast of about 4 to 1 with both white and a dark page.
INK, BAR = "#767d87", "#2f81d9"


def row_of(comparison: Record) -> Record:
    """The medians of rt and of its fastest peer."""
    peers = {name: statistics.median(rates) for name, rates in comparison["peers"].items()}
    best = max(peers, key=lambda name: peers[name])
    row = {key: comparison[key] for key in ("job", "unit", "method")}
    rate = statistics.median(comparison["rates"])
    return row | {"rate": rate, "peer": best, "peer_rate": peers[best]}


def summarise(saved: dict[str, Record], names: list[str]) -> Record:
    """What the table needs of the named parts. All must have run well, on one processor."""
    whole = {name for name, part in saved.items() if part.get("comparisons")}
    if missing := [name for name in names if name not in whole or saved[name]["failures"]]:
        raise SystemExit(f"Some parts have failed or not run. Run: bench/run {' '.join(missing)}")
    parts = [saved[name] for name in names]
    hardware = parts[0]["hardware"]
    if others := [name for name in names if saved[name]["hardware"] != hardware]:
        raise SystemExit(f"Not all parts ran on {hardware}. Run: bench/run {' '.join(others)}")
    return {
        "hardware": hardware,
        "date": max(part["date"] for part in parts),
        "commits": list(dict.fromkeys(part["commit"][:7] for part in parts)),
        "rounds": max(part["rounds"] for part in parts),
        "inputs": sorted({each for part in parts for each in part["inputs"]}),
        "rows": [row_of(each) for part in parts for each in part["comparisons"]],
    }


def ratio_of(row: Record) -> float:
    return float(row["rate"] / row["peer_rate"])


def table_of(run: Record) -> str:
    rows = [
        [
            row["job"],
            f"{number(row['rate'])} {row['unit']}/s",
            f"{number(row['peer_rate'])}, {row['peer']}",
            f"{ratio_of(row):.1f}",
            row["method"],
        ]
        for row in run["rows"]
    ]
    rounds = "Single runs" if run["rounds"] == 1 else f"Medians of up to {run['rounds']} runs"
    inputs = f", with {' and '.join(run['inputs'])}" if run["inputs"] else ""
    return (
        f"{rounds} on **{run['hardware']}**, {run['date']}, "
        f"at commit {', '.join(run['commits'])}{inputs}.\n\n"
        + figures.table([["Job", "rt", "Best peer", "Ratio", "Method"], *rows])
    )


def fill(page: str, run: Record) -> str:
    text, count = TABLE.subn(lambda _: f"\n{table_of(run)}\n\n", page)
    if count != 1:
        raise SystemExit(f"{PAGE} must have one <!-- speeds --> line, and <!-- end --> after it")
    return text


def svg_text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style and " "}{style}>{escape(words)}</text>'


def draw(run: Record) -> str:
    """A bar for each row, from 1 to its ratio on a logarithmic axis."""
    rows = run["rows"]
    doublings = [math.log2(ratio_of(row)) for row in rows]
    least, most = math.floor(min(0, *doublings)), math.ceil(max(1, *doublings))
    left, span, top, pitch, width = 270, 340, 44, 24, 800
    bottom = top + pitch * len(rows)

    def x_of(doubling: float) -> float:
        return left + span * (doubling - least) / (most - least)

    title = "How many times as fast rt is as the best peer"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 54}"'
        f' viewBox="0 0 {width} {bottom + 54}" font-family="sans-serif" font-size="14"'
        f' fill="{INK}" role="img">',
        f"<title>{title}</title>",
        svg_text(0, 20, title, 'font-size="16" font-weight="bold"'),
        svg_text(0, bottom + 46, f"{run['hardware']}; the axis is logarithmic", 'font-size="12"'),
        f'<path d="M{x_of(0):.1f} {top - 4}V{bottom}H{left}h{span}" stroke="{INK}" fill="none"/>',
    ]
    for tick in range(least, most + 1):
        lines.append(svg_text(x_of(tick), bottom + 18, f"{2**tick:g}", 'text-anchor="middle"'))
    for place, (row, doubling) in enumerate(zip(rows, doublings, strict=True)):
        y, (start, end) = top + pitch * place, sorted([x_of(0), x_of(doubling)])
        lines += [
            svg_text(left - 10, y + 14, row["job"], 'text-anchor="end"'),
            f'<rect x="{start:.1f}" y="{y}" width="{end - start:.1f}" height="18" fill="{BAR}"/>',
            svg_text(end + 6, y + 14, f"{ratio_of(row):.1f}\N{MULTIPLICATION SIGN} {row['peer']}"),
        ]
    return "\n".join([*lines, "</svg>\n"])


def publish(saved: dict[str, Record], names: list[str], root: Path = ROOT) -> None:
    run = summarise(saved, names)
    (root / PAGE).write_text(fill((root / PAGE).read_text(), run))
    (root / CHART).write_text(draw(run))
    (root / PUBLISHED).write_text(json.dumps(run, indent=1, ensure_ascii=False) + "\n")
