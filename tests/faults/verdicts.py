"""What is wrong with a trial in which a call failed, against a clean one."""

import collections
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import safetensors
from injector import contents

CAUSES = {"allocations": "memory", "writes": "No space left on device"}
# These keep memory until the process ends.
HOARDERS = ("libhdf", "libopenblas", "libcrypto", "ld-linux")
# A run does as well without these.
OPTIONAL = re.compile(r"cache(/.*)?|ref\.fa\.fai")
# What --resume goes on from
UNFINISHED = re.compile(r".*\.rt-spool(-\w+)?(\.state)?")


def leftovers(trial):
    """Blocks by where they were allocated, and descriptors"""
    lines = (line for line in trial.log if line.startswith(("live ", "open ")))
    return collections.Counter(line for line in lines if not line.startswith(HOARDERS, 5))


def steady(files, name):
    """A record's runs have times, and the device's name, which the CPU backend can do without."""
    if not (name.endswith(".rt.json") and name in files):
        return files.get(name, "missing")
    record = json.loads(files[name])
    runs = [run | {"records": 0, "seconds": 0, "device": ""} for run in record["runs"]]
    total = sum(run["records"] for run in record["runs"])
    return record | {"runs": (total, {json.dumps(run) for run in runs})}


def differences(files, clean):
    names = sorted(name for name in {*files, *clean} if not OPTIONAL.fullmatch(name))
    return [name for name in names if steady(files, name) != steady(clean, name)]


def is_checkpoint(name, content):
    """A training run's state may be that of an earlier step."""
    try:
        return name == "out/state.safetensors" and bool(safetensors.deserialize(content))
    except safetensors.SafetensorError:
        return False


def not_whole(files, clean):
    has_state = any(name.endswith(".state") for name in files)
    return [
        name
        for name in differences(files, clean)
        if name in files
        and not (has_state and UNFINISHED.fullmatch(name))
        and not is_checkpoint(name, files[name])
    ]


def fault_of(trial, clean, kind):
    if trial.status not in (0, 1) or trial.log[-1:] != ["ended"] or "Sanitizer" in trial.messages:
        return f"it ends with status {trial.status}"
    if leaked := leftovers(trial) - leftovers(clean):
        return f"it leaks: {', '.join(leaked)}"
    if trial.status == 0:
        wrong = differences(trial.files, clean.files) + ["its output"] * (
            trial.output != clean.output
        )
        return f"it succeeds, but {wrong[0]} differs" if wrong else None
    if not re.search(f"^rt: .*{CAUSES[kind]}.*\n\\Z", trial.messages, re.MULTILINE):
        return "its message does not give the cause"
    if not clean.output.startswith(trial.output):
        return "it prints something wrong"
    files = dict(trial.files)
    if kept := re.search(r"the results are in ((\S+)\.rt-spool)", trial.messages):
        files[kept[2]] = files.pop(kept[1])
    wrong = not_whole(files, clean.files)
    return f"it leaves {wrong[0]}" if wrong else None


def fault_in_resuming(trial, clean, words):
    """For a trial that left a long job's state"""
    if not any(name.endswith(".state") for name in trial.files):
        return None
    with tempfile.TemporaryDirectory() as top:
        Path(top, "in").symlink_to(Path.cwd())
        folder = f"{top}/shared/run"
        os.makedirs(folder)
        for name, content in sorted(trial.files.items()):
            path = Path(folder, name)
            path.mkdir() if content is None else path.write_bytes(content)
        done = subprocess.run([*words, "--resume"], cwd=folder, capture_output=True, check=False)
        wrong = differences(contents(folder), clean.files)
    if done.returncode != 0:
        return f"--resume then fails: {done.stderr}"
    return f"after --resume, {wrong[0]} differs" if wrong else None
