"""Puts the figures into docs/performance.md's tables, and draws docs/speed.svg."""

import math
import re
import statistics
from html import escape

import figures
from figures import Record
from timing import ROOT

PUBLISHED = ROOT / "docs/figures.json"
PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/speed.svg"
# Each has a contrast of about 4 to 1 with both white and a dark page.
INK, BAR = "#767d87", "#2f81d9"


def table_of_runs(parts: dict[str, Record]) -> str:
    runs: dict[tuple[str, ...], list[str]] = {}
    for name, part in parts.items():
        how = (part["hardware"], str(part["rounds"]), part["date"], part["commit"][:10])
        runs.setdefault(how, []).append(name)
    head = ["Parts", "Processor", "Rounds", "Date", "Commit"]
    inputs = {each for part in parts.values() for each in part["inputs"]}
    return figures.table([head, *([", ".join(names), *how] for how, names in runs.items())]) + (
        f"\n\nThe input files were {' and '.join(sorted(inputs))}." if inputs else ""
    )


def fill(page: str, parts: dict[str, Record]) -> str:
    """A table stands between <!-- NAME --> and <!-- end -->."""
    tables = {name: figures.table_of(part) for name, part in parts.items()}
    tables |= {"targets": figures.table_of_targets(parts), "runs": table_of_runs(parts)}
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: (
            f"<!-- {found[1]} -->\n\n{tables.get(found[1], 'Not measured.')}\n\n<!-- end -->"
        ),
        page,
        flags=re.DOTALL,
    )


def draw(parts: dict[str, Record]) -> str:
    bars = [
        (each["chart"], statistics.median(each["values"]), part["hardware"])
        for part in parts.values()
        for each in part["figures"]
        if each["chart"] and each["values"]
    ]
    left, span, top, pitch, width = 270, 390, 44, 28, 720
    unit = span / math.ceil(max((ratio for _, ratio, _ in bars), default=1))
    bottom = top + pitch * len(bars)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}"{style and " "}{style}>{escape(words)}</text>'

    title = "How many times as fast as PyTorch"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 54}"'
        f' viewBox="0 0 {width} {bottom + 54}" font-family="sans-serif" font-size="14"'
        f' fill="{INK}" role="img">',
        f"<title>{title}</title>",
        text(0, 20, title, 'font-size="16" font-weight="bold"'),
    ]
    for place, (label, ratio, _) in enumerate(bars):
        y = top + pitch * place
        lines += [
            text(left - 10, y + 15, label, 'text-anchor="end"'),
            f'<rect x="{left}" y="{y}" width="{unit * ratio:.1f}" height="20" fill="{BAR}"/>',
            text(
                left + unit * max(ratio, 1) + 6,
                y + 15,
                f"{ratio:.1f}\N{MULTIPLICATION SIGN}",
                'font-weight="bold"',
            ),
        ]
    hardware = "; ".join(dict.fromkeys(each for _, _, each in bars))
    lines += [
        f'<path d="M{left + unit:.1f} {top - 8}V{bottom}" stroke="{INK}" stroke-width="2"'
        ' stroke-dasharray="4 4"/>',
        text(left + unit, bottom + 16, "PyTorch", 'text-anchor="middle"'),
        text(
            0,
            bottom + 46,
            f"{hardware}; published shapes, PyTorch unquantised",
            'font-size="12"',
        ),
    ]
    return "\n".join([*lines, "</svg>\n"])


def publish(measured: dict[str, Record]) -> None:
    """A part that was not measured, or that failed, keeps its published figures."""
    parts = figures.load(PUBLISHED)
    parts |= {name: part for name, part in measured.items() if not part["failures"]}
    parts = {
        name: parts[name]
        for name in re.findall(r"<!-- (\w+) -->", PAGE.read_text())
        if name in parts
    }
    figures.save(PUBLISHED, parts)
    PAGE.write_text(fill(PAGE.read_text(), parts))
    CHART.write_text(draw(parts))
