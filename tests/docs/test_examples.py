"""Every code block of the manual, as it is written. docs/testing.md has the rules."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fixtures import link_checkout, write_inputs
from pages import PAGES, Block, blocks_of

from harness import BUILD, ROOT, output_of
from help_pages import help_of

pytestmark = pytest.mark.tier(sanitized="never", reason="the examples install rt and link to it")
BASH = ["bash", "-e", "-o", "pipefail"]
RUNNERS = {
    "sh": [*BASH, "-c"],
    "bash": [*BASH, "-c"],
    "zsh": ["zsh", "--no-rcs", "-c"],
    "fish": ["fish", "--no-config", "-c"],
    "python": [sys.executable, "-B", "-c"],
}


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_inputs()
    return folder


@pytest.fixture
def checkout(inputs, monkeypatch):
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    link_checkout()
    Path("home").mkdir()
    folders = [Path("build/bin").absolute(), ROOT / "scripts", Path(sys.executable).parent]
    settings = {
        "HOME": Path("home").absolute(),
        "PATH": ":".join(map(str, [*folders, *os.get_exec_path()])),
        "HF_HUB_CACHE": Path("hub").absolute(),
        "PYTHONPATH": BUILD / "python",
        "PYTHONDONTWRITEBYTECODE": 1,
        "OMP_NUM_THREADS": 1,
        "RT_HARNESS_DEVICES": 0,
        "VK_ICD_FILENAMES": "/dev/null",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))


def attempt(block, *words, status=0):
    done = subprocess.run(
        [str(word) for word in words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    assert done.returncode == status, f"{block.place}\n{block.text}\n{done.stderr[-3000:]}"
    return done.stderr


def inspect(block):
    """What can be told of a block without running it"""
    if block.language == "python":
        compile(block.text, block.place, "exec")
        return
    attempt(block, "bash", "-n", "-c", block.text)
    for script in re.findall(r"(?<![\w/-])(?:scripts|bench|conf)/[\w./-]+", block.text):
        assert (ROOT / script).exists(), f"{block.place} names {script}"
    if block.mark == "Needs a GPU":
        # A bad option would give status 2.
        for line in re.findall(r"^rt .*", block.text.replace("\\\n", ""), re.MULTILINE):
            assert "backend" in attempt(block, *RUNNERS["sh"], line, status=1), block.place


def follow(block, later):
    """Does what a reader would. `later` is the text of the commands that come after it."""
    name = block.name or f"example.{block.language}"
    Path(name).write_text(block.text)
    if block.language in RUNNERS:
        if block.mark is not None and not (
            block.mark == "Slow" and os.environ.get("RT_TIER") == "full"
        ):
            inspect(block)
            return
        if "$HOME/rt/" in block.text and not Path("home/rt").exists():
            output_of("cmake", "--install", BUILD, "--prefix", "home/rt")
        attempt(block, *RUNNERS[block.language], block.text)
    elif block.language == "c":
        flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        attempt(block, "cc", *flags, f"-I{ROOT}/core/include", name)
    elif block.language == "ini":
        assert name in later or not attempt(block, "rt", "--conf", name, "plugins"), block.place
    elif block.language == "json":
        json.loads(block.text)
    else:
        assert block.language in {"text", "csv", "yaml"}, (
            f"{block.place}: give the block a known language"
        )
        is_command = re.search(r"^(\$ )?(build/bin/)?rt [a-z-][^A-Z]*$", block.text, re.MULTILINE)
        assert not is_command, f"{block.place}: a command belongs in an sh block"


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize("page", [each for each in PAGES if blocks_of(each)], ids=lambda p: p.stem)
def test_the_examples_work(page):
    blocks = blocks_of(page)
    for at, block in enumerate(blocks, 1):
        follow(block, "".join(each.text for each in blocks[at:] if each.language in RUNNERS))


@pytest.mark.usefixtures("checkout")
def test_the_man_page_s_examples_work():
    text = re.search(r"\.SH EXAMPLES\n\.nf\n(.+)\.fi", (ROOT / "docs/rt.1").read_text(), re.DOTALL)[
        1
    ]
    follow(Block("rt.1", "sh", text.replace("\\-", "-")), "")


@pytest.mark.usefixtures("checkout")
def test_the_help_s_examples_work():
    follow(Block("rt --help", "sh", help_of().split("Examples:")[1].split("\n\n")[0]), "")


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("sh", "rt generate --cont 1 | cat\ntrue\n"),
        ("sh", "# Needs nothing that is known\nfalse\n"),
        ("sh", "# Needs a GPU\nrt --conf conf/h100.ini generate --cont 1\n"),
        ("sh", "# Runs tests\nscripts/gone\n"),
        ("python", "raise SystemExit(1)\n"),
        ("c", "int main(void) { return missing; }\n"),
        ("ini", "[generate]\ncont = 1\n"),
        ("", "true\n"),
        ("text", "rt generate -n 1\n"),
    ],
)
def test_a_wrong_example_is_caught(language, text):
    with pytest.raises(AssertionError, match="planted"):
        follow(Block("planted", language, text), "")
