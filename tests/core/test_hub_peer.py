"""rt and huggingface_hub share one cache."""

import hashlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from harness import ONLINE, command, output_of, succeed
from inspector import settings
from local_hub import files_in, pull

pytestmark = pytest.mark.tier("full")

FILES = {"config.json": b"{}", "data/weights/net.pth": bytes(range(256)) * 8000}


def python(code):
    return [sys.executable, "-c", f"from huggingface_hub import *; print({code})"]


def test_huggingface_hub_uses_what_rt_pulled(hub):
    snapshot = hub.publish(FILES)
    pull(hub)
    for name in FILES:
        for offline in "01":
            code = python(f"hf_hub_download('{hub.name}', '{name}')")
            found = output_of(*code, env=hub.environment(HF_HUB_OFFLINE=offline))
            assert found == f"{snapshot / name}\n"
    assert len(hub.downloads()) == 1
    code = python("[(list(r.refs), r.nb_files) for r in scan_cache_dir().repos]")
    assert output_of(*code, env=hub.environment()) == "[(['main'], 2)]\n"


def test_rt_uses_what_huggingface_hub_downloaded(hub):
    snapshot = hub.publish(FILES)
    output_of(*python(f"snapshot_download('{hub.name}')"), env=hub.environment())
    hub.requests.clear()
    for offline in "10":
        assert pull(hub, HF_HUB_OFFLINE=offline).stdout == f"{snapshot}\n"
    assert [request for request in hub.requests if "/api/" not in request.path] == []


def test_rt_waits_for_a_download_that_huggingface_hub_has_begun(hub):
    snapshot = hub.publish(FILES)
    begun, may_end = threading.Event(), threading.Event()

    def stall(request):
        begun.set()
        may_end.wait(60)
        request.send_file(FILES["data/weights/net.pth"])

    hub.fail("store", "net.pth", stall)
    code = python(f"hf_hub_download('{hub.name}', 'data/weights/net.pth')")
    peer = subprocess.Popen(code, env=hub.environment())
    assert begun.wait(60)
    job = subprocess.Popen(command("pull", hub.name), env=hub.environment(), stderr=subprocess.PIPE)
    assert b"waiting for another process" in job.stderr.readline()
    may_end.set()
    assert (peer.wait(60), job.wait(60), len(hub.downloads())) == (0, 0, 1)
    assert files_in(snapshot) == FILES


def test_a_real_model_is_pulled_whole():
    name = "facebook/esm2_t6_8M_UR50D"
    cache = str(Path("cache").resolve())
    environment = ONLINE | {"HF_HOME": cache, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "0"}
    snapshot = Path(succeed("pull", name, env=environment).stdout.strip())
    assert sorted(os.listdir(snapshot)) == ["config.json", "model.safetensors", "vocab.txt"]
    weights = snapshot / "model.safetensors"
    assert hashlib.sha256(weights.read_bytes()).hexdigest() == weights.resolve().name
    assert settings(snapshot, "hidden_size") == {"hidden_size": 320}
    code = python(f"hf_hub_download('{name}', 'model.safetensors', local_files_only=True)")
    assert output_of(*code, env=environment) == f"{weights}\n"
