"""The Python package, on the build that CTest points at."""

import importlib
import os
import subprocess
import sys
import textwrap

import pytest

from harness import BUILD, ROOT, SANITIZED, output_of

sys.path.insert(0, str(BUILD / "python"))
rt = importlib.import_module("rt_runtime")
cfdna_gen = importlib.import_module("rt_runtime.cfdna_gen")

CPU = {"backend": "cpu", "threads": 1}
in_process = [
    pytest.mark.tier(
        sanitized="never", reason="ASan must load first; python.process runs under it"
    ),
    pytest.mark.filterwarnings("error"),
]

PRELUDE = f"""
import os, signal, threading
import rt_runtime as rt
signal.signal(signal.SIGINT, signal.default_int_handler)
CPU, DATA = {CPU!r}, {str(ROOT / "tests/data")!r}
TINY = DATA + "/cfdna-tiny"
"""


def run_script(text, environment=os.environ):
    """In a Python of its own, where it must succeed."""
    environment = environment | {"PYTHONPATH": str(BUILD / "python"), "OPENBLAS_NUM_THREADS": "2"}
    if SANITIZED:
        # Python itself does not free everything.
        environment |= {
            "LD_PRELOAD": output_of("cc", "-print-file-name=libasan.so").strip(),
            "ASAN_OPTIONS": "detect_leaks=0:intercept_tls_get_addr=0",
        }
    words = [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(text)]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done
