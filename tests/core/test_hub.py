"""Which files are pulled from a local stand-in for the Hub, and where they go."""

import hashlib
import json
import os
from pathlib import Path

import pytest
from safetensors.numpy import save as serialise

from harness import ROOT, TINY, output_of, refuse, run, succeed
from inspector import compiled
from local_hub import checksum, describe, files_in, pull, refuse_pull
from models import tiny_tensors
from torch_files import save

pytestmark = pytest.mark.tier("quick")

CONFIG = (TINY / "config.json").read_bytes()
MODEL = {"config.json": CONFIG, "model.safetensors": (TINY / "model.safetensors").read_bytes()}
SMALL = {"config.json": b"{}", "model.safetensors": b"weights"}


def index(*shards):
    return json.dumps({"weight_map": {str(at): name for at, name in enumerate(shards)}}).encode()


def test_a_pull_fills_the_cache_as_huggingface_hub_lays_it_out(hub):
    snapshot = hub.publish(MODEL | {"README.md": b"Hello"})
    assert pull(hub).stdout == f"{snapshot}\n"
    assert (hub.cache / "refs/main").read_text() == snapshot.name
    assert files_in(snapshot) == MODEL
    for name, data in MODEL.items():
        assert os.readlink(snapshot / name) == f"../../blobs/{checksum(name, data)}"
    assert len(files_in(hub.cache / "blobs")) == 2


def test_a_model_is_run_by_its_name_and_downloaded_once(hub):
    hub.publish(MODEL)
    expected = succeed("logits", "--model", TINY).stdout
    for _ in range(2):
        assert succeed("logits", "--model", hub.name, env=hub.environment()).stdout == expected
    assert len(hub.downloads()) == 1


def test_a_pth_in_a_subfolder_runs_with_the_config_at_the_top(hub):
    weights = Path(save(tiny_tensors())).read_bytes()
    hub.publish({"config.json": CONFIG, "data/weights/net v0.pth": weights})
    done = succeed("logits", "--model", hub.name, env=hub.environment())
    assert done.stdout == succeed("logits", "--model", TINY).stdout
    assert "warning" not in done.stderr


def test_a_shipped_ini_file_names_a_model_to_pull(hub):
    hub.name = "eabhaseq/cfdna-gen"
    hub.publish(MODEL)
    done = succeed("pull", "--conf", ROOT / "conf/h100.ini", env=hub.environment())
    assert files_in(Path(done.stdout.strip())) == MODEL


MANIFEST = {"name": "x", "a": {"file": "a.safetensors"}, "b": {"file": "b.safetensors"}}
MANIFEST |= {"encoder": {"id": "/carbon"}, "training": {"config_file": "t.yaml"}}
PARTS = {"manifest.json": json.dumps(MANIFEST).encode(), "t.yaml": b"t"}
PARTS |= {"a.safetensors": b"a", "b.safetensors": b"b"}


@pytest.mark.parametrize(
    ("inner", "needed", "others"),
    [
        ("", SMALL, ["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "merges.txt"]),
        ("", {"pytorch_model.bin": b"w"}, ["training_args.bin", "README.md", "model.pt"]),
        (
            "",
            {"model.safetensors.index.json": index("1", "2", "1"), "1": b"one", "2": b"two"},
            ["pytorch_model.bin", "3"],
        ),
        ("", {"pytorch_model.bin.index.json": index("1.bin"), "1.bin": b""}, ["2.bin"]),
        ("", {"esm.pt": b"e", "esm-contact-regression.pt": b"c"}, ["optimizer.pt"]),
        ("", SMALL | {"dna_config.json": b"{ }"}, ["tokenizer_config.json"]),
        ("", SMALL | dict.fromkeys(["vocab.txt", "added_tokens.json", "tokenizer.json"], b"v"), []),
        ("", SMALL | {"spiece.model": b"pieces"}, []),
        ("", PARTS, ["c.safetensors", "SHA256SUMS"]),
        ("/runs/7", {f"runs/7/{k}": v for k, v in PARTS.items()}, [*SMALL, "runs/70/a.pt"]),
        ("/runs/b.pt", {"runs/b.pt": b"b", "runs/config.json": b"{}"}, ["runs/a.pt", *SMALL]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_only_the_needed_files_are_taken(hub, inner, needed, others):
    snapshot = hub.publish(needed | dict.fromkeys(others, b"other"))
    assert pull(hub, hub.name + inner).stdout == f"{snapshot}{inner}\n"
    assert files_in(snapshot) == needed
    offline = pull(hub, hub.name + inner, HF_HUB_OFFLINE=1)
    assert (offline.stdout, offline.stderr) == (f"{snapshot}{inner}\n", "")


def test_revisions_get_their_own_snapshots_and_share_blobs(hub):
    first = hub.publish(SMALL)
    pull(hub)
    proposed = hub.publish(SMALL | {"config.json": b"{ }"}, "refs/pr/1")
    assert pull(hub, "lab/model@refs/pr/1").stdout == f"{proposed}\n"
    assert (hub.cache / "refs/refs/pr/1").read_text() == proposed.name
    assert len(hub.downloads()) == 1
    second = hub.publish(SMALL | {"model.safetensors": b"better"})
    assert pull(hub).stdout == f"{second}\n"
    assert (hub.cache / "refs/main").read_text() == second.name
    hub.requests.clear()
    assert pull(hub, f"lab/model@{first.name}").stdout == f"{first}\n"
    assert hub.requests == []


def test_a_pinned_commit_is_the_one_that_is_pulled(hub):
    hub.publish(SMALL)
    hub.refs["a" * 40] = hub.refs["main"]
    refuse_pull(hub, 1, "not the Hub's", "lab/model@" + "a" * 40)


def test_what_another_program_cached_is_used_or_completed(hub):
    snapshot = hub.publish(SMALL | {"pytorch_model.bin": b"pickled", "other.pt": b"other"})
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_bytes(b"{}")
    (snapshot / "pytorch_model.bin").write_bytes(b"pickled")
    pull(hub)
    assert hub.downloads() == []
    (snapshot / "pytorch_model.bin").rename(snapshot / "other.pt")
    (snapshot / "model.safetensors").symlink_to("../../blobs/deleted")
    pull(hub)
    assert (snapshot / "model.safetensors").read_bytes() == b"weights"


def fill_in_part(hub, files, taken):
    """As a program that needs only some files leaves the cache."""
    snapshot = hub.publish(files)
    snapshot.mkdir(parents=True)
    (hub.cache / "refs").mkdir()
    (hub.cache / "refs/main").write_text(snapshot.name)
    for name in taken:
        (snapshot / name).write_bytes(files[name])
    return snapshot


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_snapshot_that_was_filled_in_part_is_completed(hub, is_pinned):
    files = SMALL | {"dna_config.json": b"{ }", "model-contact-regression.pt": b"contacts"}
    snapshot = fill_in_part(hub, files, SMALL)
    pull(hub, f"{hub.name}@{snapshot.name}" if is_pinned else None)
    assert files_in(snapshot) == files


def test_offline_a_snapshot_is_judged_by_what_huggingface_hub_noted_of_its_commit(hub):
    files = SMALL | {"dna_config.json": b"{ }"}
    snapshot = fill_in_part(hub, files, SMALL)
    assert "may lack a vocabulary or config file" in pull(hub, HF_HUB_OFFLINE=1).stderr
    (hub.cache / "trees").mkdir()
    tree = {"format_version": 1, "files": {name: {} for name in files}}
    (hub.cache / f"trees/{snapshot.name}.json").write_text(json.dumps(tree))
    refuse_pull(hub, 2, "(dna_config.json is missing)", HF_HUB_OFFLINE=1)
    (snapshot / "dna_config.json").write_bytes(b"{ }")
    assert pull(hub, HF_HUB_OFFLINE=1).stderr == ""


def damage(path):
    data = path.read_bytes()
    path.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])


def in_two_shards():
    tensors = list(tiny_tensors().items())
    shards = {"1.safetensors": dict(tensors[:3]), "2.safetensors": dict(tensors[3:])}
    places = {name: shard for shard, held in shards.items() for name in held}
    files = {shard: serialise(held) for shard, held in shards.items()}
    listed = json.dumps({"weight_map": places}).encode()
    return files | {"config.json": CONFIG, "model.safetensors.index.json": listed}


@pytest.mark.parametrize("name", ["model.safetensors", "2.safetensors"])
def test_damaged_weights_stop_a_job_until_a_pull_mends_them(hub, name):
    files = MODEL if name in MODEL else in_two_shards()
    snapshot = hub.publish(files)
    job = ["generate", "--model", hub.name, "-n", 1, "--length", 2, "--seed", 1, "-q"]
    pull(hub)
    damage(snapshot / name)
    refuse(2, f"{name} is damaged in the Hub cache", *job, env=hub.environment())
    refuse_pull(hub, 2, f"({name} is damaged)", HF_HUB_OFFLINE=1)
    hub.requests.clear()
    assert f"{name} does not match its checksum" in pull(hub).stderr
    assert len(hub.downloads()) == 1
    assert files_in(snapshot) == files
    succeed(*job, env=hub.environment())


def test_a_config_that_is_damaged_but_still_parses_stops_a_job_and_stays(hub):
    config = hub.publish(MODEL) / "config.json"
    job = ["generate", "--model", hub.name, "-n", 1, "--length", 2, "--seed", 1, "-q"]
    succeed(*job, env=hub.environment())
    config.write_bytes(MODEL["config.json"] + b" ")
    refuse(2, "config.json is damaged in the Hub cache", *job, env=hub.environment())
    assert config.read_bytes().endswith(b" ")
    pull(hub)
    succeed(*job, env=hub.environment())


@pytest.mark.parametrize("first", ["pull", "logits"])
def test_weights_are_hashed_once(hub, first):
    """Damage under a stamp that is forged to fit shows whether the file is hashed."""
    weights = hub.publish(MODEL) / "model.safetensors"
    job = ["generate", "--model", hub.name, "-n", 1, "--length", 2, "--seed", 1, "-q", "-o", "a.fq"]
    digest = hashlib.sha256(MODEL["model.safetensors"]).hexdigest()
    succeed(*job, env=hub.environment())
    os.utime(weights, (1, 1))
    succeed(first, "--model", hub.name, env=hub.environment())
    stamp = hub.cache / ".rt-checked" / digest
    unchanged, changed = stamp.read_text().rsplit(" ", 1)
    assert int(changed.replace(".", "")) == weights.stat().st_ctime_ns
    damage(weights)
    os.utime(weights, (1, 1))
    refuse(2, "is damaged in the Hub cache", *job, env=hub.environment())
    stamp.write_text("{} {}.{:09}\n".format(unchanged, *divmod(weights.stat().st_ctime_ns, 10**9)))
    os.utime(stamp, (2, 2))
    succeed(*job, env=hub.environment())
    assert json.loads(Path("a.fq.rt.json").read_text())["job"]["model_sha256"] == digest


def test_a_pull_mends_small_files_and_those_that_a_new_commit_shares(hub):
    files = in_two_shards()
    old = hub.publish(files)
    pull(hub)
    for name in files:
        damage(old / name)
    new = hub.publish(files)
    pull(hub)
    assert files_in(new) == files


def test_offline_asks_nothing_and_wants_every_shard(hub):
    snapshot = hub.publish({"model.safetensors.index.json": index("1", "2"), "1": b"1", "2": b"2"})
    pull(hub)
    hub.requests.clear()
    assert pull(hub, HF_HUB_OFFLINE="True").stdout == f"{snapshot}\n"
    (snapshot / "2").unlink()
    refuse_pull(hub, 2, "HF_HUB_OFFLINE is set, and the Hub cache in", HF_HUB_OFFLINE=1)
    assert hub.requests == []


def test_the_cached_copy_serves_when_the_hub_does_not(hub):
    snapshot = hub.publish(SMALL)
    pull(hub)
    hub.fail("hub", "/main", lambda request: request.reply(503))
    assert "status 503; using the cached copy" in pull(hub).stderr
    hub.close()
    done = pull(hub)
    assert done.stdout == f"{snapshot}\n"
    assert "warning: lab/model: the Hub cannot be reached" in done.stderr
    refuse_pull(hub, 1, "lab/other: the Hub cannot be reached", "lab/other")


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HUB_CACHE": "c"}, "c"),
        ({"HF_HOME": "~/h", "HOME": "user"}, "user/h/hub"),
        ({"HF_HOME": "$WORK/${WHO}_hf", "WORK": "w", "WHO": "me"}, "w/me_hf/hub"),
        ({"HF_HUB_CACHE": "$RT_UNSET/${A/$A$", "A": "a"}, "$RT_UNSET/${A/a$"),
        ({"HF_HOME": None, "XDG_CACHE_HOME": "x"}, "x/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": None, "HOME": "u"}, "u/.cache/huggingface/hub"),
    ],
)
def test_the_environment_places_the_cache(hub, variables, cache):
    commit = hub.publish(SMALL).name
    done = pull(hub, HF_ENDPOINT=hub.url + "/", **variables)
    assert done.stdout == f"{cache}/models--lab--model/snapshots/{commit}\n"
    assert files_in(Path(done.stdout.strip())) == SMALL


def test_no_name_from_the_server_leads_out_of_the_cache(hub):
    outside = ["../../../../../out.pt", str(Path("out.pt").resolve()), "a/../../../../../../out.pt"]
    for name in outside:
        manifest = json.dumps({"part": {"file": name}}).encode()
        hub.publish({name: b"x", "manifest.json": manifest})
        refuse_pull(hub, 2, "the repository has no file")
        hub.publish({name: b"x", "pytorch_model.bin.index.json": index(name)})
        refuse_pull(hub, 2, "each shard must be a file name")
    hub.publish({"..": b"x", "pytorch_model.bin.index.json": index("..")})
    refuse_pull(hub, 2, "the repository has no file '..'")
    hub.publish(SMALL)
    hub.describe = lambda *file: describe(*file) | {"oid": "../" * 4 + "0" * 28}
    refuse_pull(hub, 2, "config.json: the Hub gives no size and checksum")
    hub.fail("hub", "/main", lambda request: request.reply(200, {"sha": "../" * 4 + "0" * 28}))
    refuse_pull(hub, 1, "the server's answer is not the Hub's")
    assert os.listdir() == ["home"]
    assert hub.downloads() == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lab/other", "no such model (HTTP 401); if it is private or gated, set HF_TOKEN"),
        ("lab/model@v9", "the repository has no branch, tag or commit 'v9'"),
        ("lab/model", "several weight files, such as a.pt and b.pt"),
        ("lab/model/c.pt", "the repository has no file 'c.pt'"),
        ("lab/model/docs", "the folder has neither model.safetensors nor"),
        *(
            (name, "not the name of a model on the Hub")
            for name in ["model", "../a", "a/..", "a--b/c", "a/b@", "a/b@../c", "a/b/../c", "a/b?c"]
        ),
    ],
)
def test_a_model_that_cannot_be_pulled_is_explained(hub, name, words):
    hub.publish({"a.pt": b"a", "b.pt": b"b"})
    refuse_pull(hub, 2, words, name)


def test_bad_usage_is_explained(hub):
    refuse(2, "pull needs a model", "pull")
    refuse_pull(hub, 2, "HF_ENDPOINT: expected a URL", HF_ENDPOINT="file:///etc")
    refuse_pull(hub, 2, "HF_TOKEN: a token must be one word", HF_TOKEN="a\r\nHost: b")
    hub.publish(SMALL)
    refuse_pull(hub, 1, "HF_HOME moves the Hub cache", HF_HOME=TINY / "config.json")
    assert "--retries" in succeed("pull", "--help").stdout


def test_a_local_path_wins_and_a_mistyped_one_is_helped(hub):
    hub.publish(SMALL)
    Path("lab").mkdir()
    Path("lab/model").symlink_to(TINY)
    job = ["logits", "--model"]
    succeed(*job, "lab/model", env=hub.environment())
    for typed in ["./lab/modle", "lab/model/model.safetensor", "lab/model.pt", "labs"]:
        words = "cannot open the model: No such file or directory; did you mean"
        refuse(2, f"{typed}: {words}", *job, typed, env=hub.environment())
    assert hub.requests == []
    message = run(*job, "lab/modle", env=hub.environment()).stderr
    assert "there is no such file or folder, and the Hub has no such model" in message
    assert message.endswith("; did you mean 'lab/model'?\n")


def test_the_tests_own_environment_is_offline():
    refuse(2, "HF_HUB_OFFLINE is set", "logits", "--model", "lab/model")


def test_a_program_can_pull_watch_and_cancel(hub):
    snapshot = hub.publish({"model.safetensors": bytes(5_000_000)})

    def lines(size, stop):
        program = compiled(ROOT / "tests/core/pull.c")
        return output_of(program, hub.name, size, stop, env=hub.environment()).splitlines()

    assert lines(4096, 2)[-1] == "6 lab/model: model.safetensors: stopped"
    whole = lines(4096, 99)
    assert whole[0] == "2 of 5 MB"
    assert whole[-2:] == ["5 of 5 MB", f"0 {snapshot}"]
    size = len(str(snapshot))
    assert lines(size, 99)[-1] == f"1 lab/model: its path needs {size + 1} bytes"
    assert lines(4096, 2)[-1] == "6 lab/model: stopped"
