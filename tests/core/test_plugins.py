"""Finding plugins, rejecting them, and choosing a backend."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness import BUILD, NEEDS, TINY, output_of, processor_flags, refuse, succeed

pytestmark = pytest.mark.tier("quick")

ODD = BUILD / "tests/odd"
JOB = ["generate", "--model", TINY, "-n", 1, "--length", 2, "--seed", 1]


def listing(*arguments, **options):
    report = json.loads(succeed("plugins", "--json", *arguments, **options).stdout)
    return (
        {entry["name"]: entry for entry in report["plugins"]},
        {Path(entry["path"]).name: entry["reason"] for entry in report["rejected"]},
    )


def folder_with(*names):
    Path("etc/more").mkdir(parents=True)
    for name in names:
        shutil.copy(ODD / f"{name}.so", "etc/more")
    return "etc/more"


def test_the_built_in_plugins_are_found_with_the_best_level():
    plugins, rejected = listing()
    assert rejected == {}
    assert plugins["cfdna"]["tasks"] == ["generate", "logits", "score", "train"]
    best = next(name for name, flags in NEEDS.items() if flags <= processor_flags())
    assert plugins["cpu"]["devices"][0]["detail"].startswith(f"{best}, ")


@pytest.mark.parametrize(("cores", "variable"), [(1, "16"), (None, "1")])
def test_the_threads_heed_both_the_mask_and_the_variable(cores, variable):
    mask = sorted(os.sched_getaffinity(0))[:cores]
    environment = os.environ | {"OMP_NUM_THREADS": variable}
    plugins, _ = listing(env=environment, preexec_fn=lambda: os.sched_setaffinity(0, mask))
    assert plugins["cpu"]["devices"][0]["detail"].endswith(", 1 thread")


def test_each_rejection_has_its_reason_and_harms_nothing_else():
    folder = Path(folder_with("future", "hollow", "absent", "plain"))
    (folder / "text.so").write_text("not a library" * 20)
    shutil.copy(folder / "plain.so", folder / "plain2.so")
    shutil.copy(BUILD / "lib/librt-runtime.so", folder / "library.so")
    (folder / "cut.so").write_bytes((ODD / "plain.so").read_bytes()[:5000])
    source = "void rt_unheard_of(void); void rt_plugin_query(void) { rt_unheard_of(); }"
    output_of("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "needy.so", input=source)
    given = ["--plugin-path", f"{folder}:gone"]
    plugins, rejected = listing(*given)
    assert "built for ABI 2.1" in rejected.pop("future.so")
    assert "lacks a required function" in rejected.pop("hollow.so")
    assert "invalid ELF header" in rejected.pop("text.so")
    assert "the name 'plain' is taken by" in rejected.pop("plain2.so")
    assert "does not export rt_plugin_query" in rejected.pop("library.so")
    assert "undefined symbol: rt_unheard_of" in rejected.pop("needy.so")
    assert "truncated" in rejected.pop("cut.so")
    assert rejected == {"gone": "No such file or directory"}
    assert plugins["absent"]["unavailable"] == "no driver is installed"
    text = succeed("plugins", *given).stdout
    assert "future.so\n  it was built for ABI 2.1" in text
    assert "unavailable: no driver is installed" in text
    assert succeed(*JOB, *given, "--backend", "cpu").stdout == succeed(*JOB).stdout


def test_plugin_path_is_relative_to_the_ini_and_the_variable_works_too():
    folder = folder_with("plain")
    Path("etc/a.ini").write_text("[runtime]\nplugin_path = more\n")
    assert "plain" in listing("--conf", "etc/a.ini")[0]
    plugins, rejected = listing("--conf", "etc/a.ini", env=os.environ | {"RT_PLUGIN_PATH": folder})
    assert ("plain" in plugins, rejected) == (True, {})
    assert "plain" in listing(env=os.environ | {"RT_PLUGIN_PATH": f"gone:{folder}"})[0]


def test_the_current_folder_is_never_searched():
    shutil.copy(ODD / "plain.so", ".")
    Path("a.ini").write_text("[runtime]\nplugin_path = :\n")
    assert listing("--conf", "a.ini", env=os.environ | {"RT_PLUGIN_PATH": "::"})[0].keys() == (
        listing()[0].keys()
    )
    assert "plain" not in listing()[0]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--backend absent", 1, "cannot use backend 'absent': no driver is installed"),
        ("--backend stuck", 1, "cannot use backend 'stuck': the device is busy"),
        ("--backend quantum", 1, "cannot use backend 'quantum': it is not installed"),
        ("--backend gpu", 1, "'rt plugins' lists absent, plain, software, stuck, cpu"),
        ("--backend cpu --device 1", 1, "there is no device 1"),
        ("--backend absent,stuck", 1, "absent: no driver is installed. stuck: the device is busy"),
        ("--backend plain --precision bf16", 2, "backend plain has no bf16"),
    ],
)
def test_a_named_backend_that_cannot_start_is_an_error(arguments, status, words):
    refuse(status, words, *JOB, "-o", "a.fastq", "--plugin-path", ODD, *arguments.split())


@pytest.mark.parametrize(
    ("level", "name"),
    [("amx", "AMX"), ("avx512", "AVX-512"), ("avxvnni", "AVX-VNNI"), ("neon", "NEON")],
)
def test_a_level_that_the_processor_lacks_is_an_error(level, name):
    if NEEDS[level] <= processor_flags():
        pytest.skip(f"this processor has {name}")
    refuse(1, f"this processor has no {name}", *JOB, "--set", f"cpu.isa={level}")


@pytest.mark.parametrize(
    ("backends", "chosen"),
    [
        ("quantum, absent, stuck, cpu, plain", "cpu"),
        ("software, CPU", "cpu"),
        ("absent,software", "software"),
        ("auto", "plain"),
    ],
)
def test_a_list_falls_back_and_says_what_it_chose(backends, chosen):
    notes = succeed(*JOB, "--plugin-path", ODD, "--backend", backends).stderr
    assert notes.startswith(f"rt: chose backend {chosen} (")
    assert ("absent: no driver is installed" in notes) == (backends != "software, CPU")


@pytest.mark.parametrize(
    ("backends", "device"), [("absent,software,cpu", 0), ("absent,software,several", "all")]
)
def test_every_backend_that_is_passed_over_gets_its_reason(backends, device):
    folders = f"{ODD}:{BUILD}/tests/several"
    notes = succeed(
        *JOB, "--plugin-path", folders, "--backend", backends, "--device", device
    ).stderr
    assert notes.count("absent: no driver is installed. software: ") == 1
    assert "is a software device" in notes


@pytest.mark.parametrize(
    "given", ["SLURM_GPUS_ON_NODE=1", "SLURM_JOB_GPUS=0", "SLURM_STEP_GPUS=2,3"]
)
def test_a_job_that_slurm_gave_gpus_takes_the_processor_only_when_asked_to(given):
    environment = os.environ | dict([given.split("=")])
    job = [*JOB, "--plugin-path", ODD, "--backend"]
    for backends in "absent,cpu", "software,cpu", "stuck,cpu":
        refuse(1, "cpu: Slurm gave this job GPUs", *job, backends, env=environment)
    for backends in "cpu", "cpu,plain", "absent,plain,cpu":
        succeed(*job, backends, env=environment)
    succeed(*job, "absent,cpu", env=environment | {"SLURM_GPUS_ON_NODE": "0"})


def test_a_default_precision_falls_back_with_a_note():
    done = succeed(*JOB, "--plugin-path", ODD, "--backend", "plain")
    assert "backend plain has no bf16; using f32" in done.stderr
    assert done.stdout == succeed(*JOB, "--precision", "f32").stdout
