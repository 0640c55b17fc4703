"""Signals, forks, exits and other libraries, each in a Python of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import genolewm
from harness import BUILD, SANITIZED, TINY, succeed
from local_hub import Hub, files_in
from package import run_script


def test_ctrl_c_stops_a_job_a_blocked_read_and_a_blocked_load():
    """Opening a pipe to write shows that the runtime has opened it, and nothing is ever written."""
    done = run_script("""
        def interrupt(pipe, call):
            os.mkfifo(pipe)
            ends = []
            def press():
                ends.append(open(pipe, "rb" if pipe.endswith("tsv") else "wb"))
                os.kill(os.getpid(), signal.SIGINT)
                if pipe.endswith("tsv"):
                    ends[0].read()
            helper = threading.Thread(target=press)
            try:
                helper.start()
                call()
            except KeyboardInterrupt:
                print("interrupted")
            helper.join()
            return ends[0]

        model = rt.Model(TINY, task="generate", **CPU)
        short = dict(length=9, seed=1)
        before = model.run("generate", count=2, **short)
        pipes = [
            interrupt("a.tsv", lambda: model.run("generate", count=1e12, output="a.tsv", **short)),
            interrupt("lengths", lambda: model.generate(length="lengths")),
            interrupt("a.ini", lambda: rt.Model(TINY, task="generate", conf="a.ini", **CPU)),
        ]
        assert model.run("generate", count=2, **short) == before
        model.close()
        for pipe in pipes:
            pipe.close()
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
    """)
    assert (done.stdout, done.stderr) == ("interrupted\n" * 3, "")


def test_an_interrupted_download_stops_and_is_taken_up_again():
    hub = Hub()
    files = {name: (TINY / name).read_bytes() for name in ("config.json", "model.safetensors")}
    folder = hub.publish(files)
    try:
        run_script(
            """
            def press(done, total, unit):
                assert unit == "MB"
                os.kill(os.getpid(), signal.SIGINT)
                threading.Event().wait()
            try:
                rt.Model("lab/model", task="generate", progress=press, **CPU)
                raise AssertionError("it went on")
            except KeyboardInterrupt:
                pass
            for thread in set(threading.enumerate()) - {threading.current_thread()}:
                thread.join()
            assert not any("model.safetensors" in names for _, _, names in os.walk("home"))
            assert len(rt.generate(1, model="lab/model", length=5, **CPU)) == 1
            """,
            hub.environment(),
        )
    finally:
        hub.close()
    assert files_in(folder) == files


def test_a_model_outlives_its_close_while_it_works_and_serves_a_forked_child():
    """GCC 12's ASan leaves its allocator locked in a child if a thread was in it at the fork."""
    run_script(f"""
        def others_sleep():
            others = set(os.listdir("/proc/self/task")) - {{str(os.getpid())}}
            try:
                return all(") S " in open(f"/proc/self/task/{{id}}/stat").read() for id in others)
            except OSError:
                return False
        model = rt.Model(TINY, task="generate", backend="cpu", threads=2)
        def reads(**more):
            return list(model.generate(2, length=9, seed=1, **more).sequences)
        before = reads()
        while {SANITIZED} and not others_sleep():
            os.sched_yield()
        if (child := os.fork()) == 0:
            signal.alarm(500)
            os._exit(reads() != before)
        assert os.waitpid(child, 0)[1] == 0
        assert reads(progress=lambda *_: model.close()) == before
        try:
            reads()
            raise AssertionError("it ran")
        except rt.InputError as error:
            assert str(error) == "the model is closed"
    """)


def test_a_loaded_model_creates_no_file():
    """With no descriptor to spare, any file that is made or opened is an error."""
    genolewm.write_inputs()
    run_script("""
        import resource, warnings
        warnings.simplefilter("ignore")
        contigs = {"1": "".join(open("ref.fa").read().split(">")[1].splitlines()[1:])}
        esm = rt.Model(DATA + "/protein-tiny/esm2-hub", task="embed", **CPU)
        carbon = rt.Model(DATA + "/carbon-tiny/tied", task="score", **CPU)
        cfdna = rt.Model(TINY, task="generate", **CPU)
        import secrets, numpy.random
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, most))
        assert len(esm.embed(["MKT", "MW"], include=["mean", "per_tok"])) == 2
        assert len(esm.score(["M1A"], sequence="MKT")) == 1
        assert len(esm.logits("MKT")) == 3
        assert len(carbon.embed(["ACGTAC" * 3])) == 1
        assert carbon.score(["1:150:A:T"], fasta=contigs, window_size=96)["rt_skip"] == ["."]
        assert len(cfdna.generate(length=[5, 6], paired=5)["read2"]) == 2
        assert len(cfdna.score(["ACGT"])) == 1
    """)


def test_other_threads_keep_their_blas_and_h5py_does_not_disturb_the_runtime():
    run_script("""
        import ctypes, h5py
        blas = ctypes.CDLL("libopenblas.so.0", os.RTLD_GLOBAL)
        blas.openblas_set_num_threads(2)
        with h5py.File("own.h5", "w") as own:
            model = DATA + "/protein-tiny/esm2-hub"
            found = rt.embed(["MKTAYIAKQR"], model=model, include="contacts", **CPU)
            own["contacts"] = found.contacts[0]
        assert blas.openblas_get_num_threads() == 2
    """)


@pytest.mark.tier(sanitized="never", reason="Python hands over to the program at once")
def test_the_package_runs_the_program():
    job = ["generate", "--model", TINY, "--backend=cpu", "-n1", "--length=9", "--seed=1"]
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    words = [sys.executable, "-B", "-m", "rt_runtime", *job, "-o", "a.fastq"]
    subprocess.run(words, env=environment, check=True)
    assert Path("a.fastq").read_text() == succeed(*job).stdout
