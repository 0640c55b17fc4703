"""The file of figures, and its tables in Markdown."""

import json
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Record = dict[str, Any]  # a part: how it was run, its figures and its comparisons


def load(path: Path) -> dict[str, Record]:
    if not path.exists():
        return {}
    saved = json.loads(path.read_text())
    if saved.get("format_version") != 1:
        raise SystemExit(f"{path}: expected format_version 1")
    return dict(saved["parts"])


def save(path: Path, parts: dict[str, Record]) -> None:
    partial = path.with_suffix(".partial")
    text = json.dumps({"format_version": 1, "parts": parts}, indent=1, ensure_ascii=False)
    partial.write_text(text + "\n")
    partial.replace(path)


def number(value: float) -> str:
    """Three digits, but a small whole number as it is."""
    if value == int(value) and value < 1e4:
        return f"{int(value):,}"
    rounded = float(f"{value:.3g}")
    exponent = int(f"{rounded:e}".split("e")[1])
    return f"{rounded:,.{max(0, 2 - exponent)}f}"


def cell(figure: Record) -> str:
    values = figure["values"]
    if not values:
        return "not measured"
    middle = number(statistics.median(values))
    is_even = min(values) == max(values)
    return (
        middle if is_even else f"{middle} ({number(min(values))}\N{EN DASH}{number(max(values))})"
    )


def table(rows: Iterable[Iterable[str]]) -> str:
    head, *body = (list(row) for row in rows)
    lines = ["|" + "".join(f" {each} |" if each else " |" for each in row) for row in (head, *body)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def table_of(part: Record) -> str:
    cells = {(each["row"], each["column"]): cell(each) for each in part["figures"]}
    rows, columns = (list(dict.fromkeys(key[axis] for key in cells)) for axis in (0, 1))
    body = ([row, *(cells.get((row, column), "") for column in columns)] for row in rows)
    return table([["", *columns], *body])


def has_target(figure: Record) -> bool:
    return figure["at_least"] is not None or figure["at_most"] is not None


def verdict(figure: Record) -> str:
    """By the median."""
    if not figure["values"]:
        return "not measured"
    value = statistics.median(figure["values"])
    is_held = (
        value <= figure["at_most"] if figure["at_least"] is None else value >= figure["at_least"]
    )
    return "held" if is_held else "missed"


def targets_of(parts: dict[str, Record]) -> list[tuple[str, Record]]:
    return [
        (name, each) for name, part in parts.items() for each in part["figures"] if has_target(each)
    ]


def table_of_targets(parts: dict[str, Record]) -> str:
    rows = [["Part", "Figure", "Target", "Measured", "Result"]]
    for name, figure in targets_of(parts):
        side = "at_most" if figure["at_least"] is None else "at_least"
        result = verdict(figure)
        if result != "held":
            result = (
                f"**{result}**" if figure["binds"] else f"{result}, but not set for this processor"
            )
        label = figure["row"] + (f" ({figure['column']})" if figure["column"] else "")
        target = f"{side.replace('_', ' ')} {float(f'{figure[side]:.3g}'):,g}"
        rows.append([name, label, target, cell(figure), result])
    return table(rows)
