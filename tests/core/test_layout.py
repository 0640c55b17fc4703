"""The core stands on nothing else in the tree, and its folders are layers."""

import graphlib
import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OUTER = ("tools", "cli", "models", "plugins")
SEARCHED = ("include", "shared", "src")


def includes(core):
    """Each (file, name) for which the file includes the name, in quotes or in brackets."""
    for file in sorted(core.rglob("*.[ch]")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
            yield file, name


def find(core, file, name):
    """The core's own header of that name, or None."""
    paths = [(place / name).resolve() for place in (file.parent, *(core / s for s in SEARCHED))]
    return next((path for path in paths if path.is_file() and core in path.parents), None)


def outward_includes(core):
    outer = [f"/{path.relative_to(ROOT)}" for top in OUTER for path in (ROOT / top).rglob("*.*")]
    return [
        name
        for file, name in includes(core)
        if not find(core, file, name)
        and any(path.endswith("/" + name.lstrip("./")) for path in outer)
        and not Path("/usr/include", name).exists()
    ]


def layers(core):
    """The folders, each after those that it includes. Raises CycleError if there is a circle."""
    sorter = graphlib.TopologicalSorter()
    for file, name in includes(core):
        if (header := find(core, file, name)) and header.parent != file.parent:
            sorter.add(file.parent.name, header.parent.name)
    return list(sorter.static_order())


def planted(folder, line):
    core = Path(shutil.copytree(ROOT / "core", folder / "core")).resolve()
    (core / "src/base/planted.c").write_text(line + "\n")
    return core


def test_the_core_includes_nothing_from_the_rest_of_the_tree():
    assert outward_includes(ROOT / "core") == []


@pytest.mark.parametrize(
    "name", ['"hub/hub.h"', '"../../../cli/cli.h"', "<rt/kit/plugin.h>", '"common/layouts.h"']
)
def test_an_include_from_outside_is_found(tmp_path, name):
    assert outward_includes(planted(tmp_path, f"#include {name}")) == [name[1:-1]]


def test_the_core_s_folders_include_each_other_in_no_circle():
    order = layers(ROOT / "core")
    assert order.index("graph") < order.index("device") < order.index("program")


def test_a_circle_is_found(tmp_path):
    with pytest.raises(graphlib.CycleError):
        layers(planted(tmp_path, '#include "device/device.h"'))


def test_the_core_is_under_12_000_lines():
    files = [path for path in (ROOT / "core").rglob("*") if path.is_file()]
    assert sum(path.read_text().count("\n") for path in files) < 12_000
