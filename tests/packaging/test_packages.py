"""An ordinary user installs and runs each package, in a root that has only glibc 2.28 and a shell.

RT_PACKAGES_BUILT=1 takes the packages that are in build/dist.
"""

import io
import os
import re
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from harness import BOUNDS, BUILD, DATA, ROOT, TINY, output_of, small_disk, succeed
from local_hub import Hub, self_signed

pytestmark = [
    pytest.mark.tier("full"),
    pytest.mark.skipif(
        os.geteuid() != 0 or os.uname().machine != "x86_64" or not shutil.which("micromamba"),
        reason="the packages' test needs root, x86-64 and micromamba",
    ),
]

DIST = ROOT / "build/dist"
TOOLS = ROOT / "build/package/tools"
GLIBC = TOOLS / "x86_64-conda-linux-gnu/sysroot/lib64"
USER = 4321
DEBIAN_CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
RHEL_CERTIFICATES = "etc/pki/tls/certs/ca-bundle.crt"
# Each package's program, and its Python
PROGRAMS = {"wheel": "/home/venv/bin/rt", "conda": "/home/conda/bin/rt"}
PROGRAMS["tarball"] = "/home/any folder/bin/rt"
PYTHONS = {"wheel": "/home/venv/bin/python", "conda": "/home/conda/bin/python"}
ESM2 = "protein-tiny/esm2-hub"
PROTEIN = "MKTAYIAKQRQISFVKSHFSRQ"
# Without what CTest sets for rt's sake
PLAIN = {k: v for k, v in os.environ.items() if k not in ("LD_LIBRARY_PATH", "XDG_CACHE_HOME")}
CREATE = ["create", "--yes", "--channel", "conda-forge"]
EXACT = ["--precision", "f32"]


def the(pattern):
    (path,) = DIST.glob(pattern)
    return path


def enter(root, *words, **variables):
    """Runs a program there as the user. The mounts end with it."""
    script = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec "$@"'
    environment = {"HOME": "/home", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **variables}
    outside = ["unshare", "--mount", "sh", "-c", script, root]
    inside = ["chroot", f"--userspec={USER}:{USER}", root, *words]
    words = [str(word) for word in (*outside, *inside)]
    return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=1200)


def inside(root, *words, **variables):
    done = enter(root, *words, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def make_root(root):
    for name in ("dev", "proc", "bin", "etc", "home", "tmp", "opt"):
        (root / name).mkdir()
    root.chmod(0o755)
    (root / "tmp").chmod(0o1777)
    shutil.copytree(GLIBC, root / "lib64", symlinks=True)
    for path in ("/etc/hosts", "/etc/resolv.conf", shutil.which("micromamba")):
        shutil.copy(path, root / ("etc" if path.startswith("/etc") else "opt"))
    shutil.copy(f"/{DEBIAN_CERTIFICATES}", root / "opt/certificates.pem")
    (root / "etc/passwd").write_text(f"user:x:{USER}:{USER}::/home:\n")
    (root / "etc/nsswitch.conf").write_text("passwd: files\nhosts: files dns\n")
    output_of("micromamba", *CREATE, "--quiet", "--prefix", root / "opt/shell", "bash", env=PLAIN)
    for name in ("sh", "bash"):
        (root / "bin" / name).symlink_to("/opt/shell/bin/bash")
    shutil.copytree(DIST, root / "dist")
    shutil.copytree(DATA / ESM2, root / "data" / ESM2)
    (root / "data/in.fasta").write_text(f">a\n{PROTEIN}\n")
    with tarfile.open(the("*.tar.gz")) as archive:
        archive.extractall(root / "home", filter="tar")
    next((root / "home").iterdir()).rename(root / "home/any folder")
    output_of("chown", "-R", f"{USER}:{USER}", root / "home")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    if "RT_PACKAGES_BUILT" not in os.environ:
        shutil.rmtree(DIST, ignore_errors=True)
        output_of(ROOT / "scripts/package", "wheel", "conda", "tarball", env=PLAIN)
    root = tmp_path_factory.mktemp("root")
    make_root(root)
    online = {key: value for key, value in os.environ.items() if key.lower().endswith("_proxy")}
    online |= dict.fromkeys(["MAMBA_SSL_VERIFY", "PIP_CERT"], "/opt/certificates.pem")
    create = ["/opt/micromamba", *CREATE]
    # The versions of Python are on either side of the one that built the packages.
    # It is NumPy that needs libstdc++.
    inside(root, *create, "--prefix", "/home/python", "python=3.10", "libstdcxx", **online)
    inside(root, "/home/python/bin/python", "-m", "venv", "/home/venv")
    wheel = f"/dist/{the('*.whl').name}"
    inside(root, PYTHONS["wheel"], "-m", "pip", "install", "--only-binary=:all:", wheel, **online)
    local = ["--channel", "file:///dist/conda", "--prefix", "/home/conda"]
    inside(root, *create, *local, "rt-runtime", "python=3.13", **online)
    yield root
    shutil.rmtree(root)


def assert_close(found, expected):
    assert np.linalg.norm(found - expected) <= BOUNDS["f32"] * np.linalg.norm(expected)


each_package = pytest.mark.parametrize("package", PROGRAMS)


def test_the_root_is_old_and_has_no_compiler(root):
    assert "version 2.28" in inside(root, "/lib64/libc.so.6")
    assert [path for name in ("cc", "*gcc", "clang") for path in root.rglob(f"bin/{name}")] == []


@each_package
def test_it_generates(root, package):
    job = ["generate", "-n", 20, "--seed", 1, *EXACT]
    assert inside(root, PROGRAMS[package], *job) == succeed(*job).stdout


@each_package
@pytest.mark.parametrize("expand", ["none", "all"], ids=["kernels", "openblas"])
def test_it_embeds(root, package, expand):
    job = ["embed", *EXACT, "--expand", expand]
    output = f"/home/{package}-{expand}.h5"
    model = ["--model", f"/data/{ESM2}"]
    inside(root, PROGRAMS[package], *job, *model, "/data/in.fasta", "-o", output)
    succeed(*job, "--model", DATA / ESM2, root / "data/in.fasta", "-o", "expected.h5")
    with h5py.File(f"{root}{output}") as found, h5py.File("expected.h5") as expected:
        assert_close(found["a"][:], expected["a"][:])


@each_package
def test_it_scores(root, package):
    job = ["score", "--sequence", PROTEIN, *EXACT, "--model"]
    tables = (
        inside(root, PROGRAMS[package], *job, f"/data/{ESM2}"),
        succeed(*job, DATA / ESM2).stdout,
    )
    assert_close(
        *(np.loadtxt(io.StringIO(t), delimiter=",", skiprows=1, usecols=2) for t in tables)
    )


@each_package
def test_its_shard_merges_with_one_from_another_build(root, package):
    job = ["score", "--sequence", PROTEIN, *EXACT, "--model"]
    output = f"/home/{package}.csv"
    inside(root, PROGRAMS[package], *job, f"/data/{ESM2}", "--shard", "0/2", "-o", output)
    succeed(*job, DATA / ESM2, "--shard", "1/2", "-o", "1.csv")
    succeed("merge", f"{root}{output}", "1.csv", "-o", "merged.csv")
    assert len(Path("merged.csv").read_text().splitlines()) == 1 + 19 * len(PROTEIN)


def test_a_full_disk_is_an_error_with_the_bundled_hdf5(root):
    Path("in.fasta").write_text("".join(f">p{i}\nMK\n" for i in range(150)))
    job = [
        f"{root}{PROGRAMS['tarball']}",
        "embed",
        "--model",
        DATA / ESM2,
        "in.fasta",
        "-o",
        "o.h5",
    ]
    done = subprocess.run(job, capture_output=True, text=True, **small_disk(40_000))
    assert done.returncode == 1
    assert "cannot write: File too large" in done.stderr


@each_package
def test_it_has_the_three_backends(root, package):
    listing = inside(root, PROGRAMS[package], "plugins")
    assert {"cpu", "cuda", "vulkan"} <= set(re.findall(r"plugins/(\w+)\.so", listing))
    done = enter(root, PROGRAMS[package], "--backend", "cuda", "generate", "-n", 1)
    assert "no NVIDIA driver" in done.stderr


@pytest.mark.parametrize("package", PYTHONS)
def test_python_runs_it_beside_its_own_libraries(root, package):
    script = (
        "import sqlite3, ssl, rt_runtime as rt\n"
        "print(*rt.generate(3, seed=1, precision='f32').sequences)"
    )
    expected = succeed("generate", "-n", 3, "--seed", 1, *EXACT).stdout.splitlines()[1::4]
    assert inside(root, PYTHONS[package], "-c", script).split() == expected


@pytest.mark.parametrize("package", ["wheel", "tarball"])
@pytest.mark.parametrize("place", [DEBIAN_CERTIFICATES, RHEL_CERTIFICATES])
def test_downloads_trust_the_system_s_certificates_and_no_others(root, package, place):
    tls = self_signed()
    hub = Hub(tls)
    hub.publish({"config.json": b"{}", "model.safetensors": b"weights"})
    hub.store = hub.serve("store", tls)
    pull = [PROGRAMS[package], "pull", hub.name, "--retries", 0]
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": f"/tmp/{package}/{place}"}
    trusted = root / place
    trusted.parent.mkdir(parents=True, exist_ok=True)
    assert "certificate" in enter(root, *pull, **settings).stderr
    shutil.copy(root / "opt/certificates.pem", trusted)
    assert "certificate" in enter(root, *pull, **settings).stderr
    assert hub.requests == []
    shutil.copy("certificate.pem", trusted)
    done = enter(root, *pull, **settings)
    trusted.unlink()
    hub.close()
    assert done.returncode == 0, done.stderr


def test_the_wheel_fits_pypi_and_has_its_libraries_licences():
    wheel = the("*manylinux_2_28_x86_64.whl")
    assert wheel.stat().st_size < 100e6
    with zipfile.ZipFile(wheel) as archive:
        names = " ".join(archive.namelist())
    for name in ("curl", "htslib", "hdf5", "openblas", "openssl", "cuda-cudart"):
        assert f".dist-info/licenses/bundled/{name}" in names


def test_no_library_loads_settings_or_plugins_from_the_builder_s_folders(root):
    for library, place in (("crypto", b"/lib/ossl-modules"), ("hdf5", b"/lib/hdf5/plugin")):
        (path,) = root.glob(f"home/any folder/lib/rt/librt-{library}.*")
        assert re.search(b"\0/dev/null/+" + place, path.read_bytes())


def test_the_wheel_finds_cublaslt_in_nvidia_s_wheel(root):
    """With the harness, which needs this machine's glibc, as the driver and as the library"""
    harness = BUILD / "tests/cuda/harness"
    if not harness.exists():
        pytest.skip("the CUDA harness was not built")
    shutil.copytree(next(root.glob("home/venv/lib/*/site-packages/rt_runtime")), "rt_runtime")
    Path("nvidia/cublas/lib").mkdir(parents=True)
    Path("nvidia/cublas/lib/libcublasLt.so.12").symlink_to(harness / "libcublasLt.so")
    # A real driver has this function under the names of both CUDA 12 and 13.
    Path("names").write_text("cuEventElapsedTime_v2 cuEventElapsedTime\n")
    rename = [TOOLS / "bin/patchelf", "--rename-dynamic-symbols", "names"]
    output_of(*rename, "--output", "libcuda.so.1", harness / "libcuda.so.1")
    words = ["rt_runtime/_native/bin/rt", "--conf", ROOT / "conf/h100.ini", "--model", TINY]
    job = ["generate", "-n", 2, "--length", 2]
    environment = {"LD_LIBRARY_PATH": os.getcwd(), "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": "log"}
    output_of(*words, *job, env=environment)
    assert re.search(r"calling init: .*/nvidia/cublas/lib/", next(Path().glob("log.*")).read_text())
