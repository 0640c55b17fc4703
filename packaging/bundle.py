"""Copies into an installed rt every library that it needs but the C library's, with its licence.

The copies are named librt-NAME, so that they never meet the ones that Python's packages load.
"""

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

# Every Linux has these.
SYSTEM = ("libc.so", "libdl.so", "libm.so", "libpthread.so", "librt.so", "libgcc_s.so", "ld-linux")
# rt opens these when it first needs them, so no file lists them.
OPENED = ["libcurl.so.4", "libopenblas.so.0"]
# Packages with code inside the CUDA backend
LINKED_FOR_CUDA = ["cuda-cudart-static_linux-64"]

Package = dict[str, Any]


def patchelf(*words: str | Path) -> str:
    return subprocess.check_output(["patchelf", *words], text=True)


def bundled_name(name: str) -> str:
    return "librt-" + name.removeprefix("lib")


def binaries_in(tree: Path) -> list[Path]:
    files = [path for path in tree.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def foreign_needs(binary: Path) -> list[str]:
    names = patchelf("--print-needed", binary).split()
    return [name for name in names if not name.startswith((*SYSTEM, "librt-"))]


def without_prefix(data: bytes, prefix: Path) -> bytes:
    """OpenSSL and HDF5 load settings and plugins from where they were installed. On another
    machine anybody might make that folder, so it becomes one that cannot exist."""
    old = os.fsencode(prefix)
    return data.replace(old, b"/dev/null".ljust(len(old), b"/"))


def copy_libraries(tree: Path, folder: Path, prefixes: list[Path]) -> list[Path]:
    """Returns the originals. Each is taken from the first prefix that has it."""
    wanted = OPENED + [name for binary in binaries_in(tree) for name in foreign_needs(binary)]
    originals: dict[str, Path] = {}
    while wanted:
        name = wanted.pop()
        if name in originals:
            continue
        prefix = next((each for each in prefixes if (each / "lib" / name).exists()), None)
        if prefix is None:
            raise SystemExit(f"bundle: {name} is in none of the prefixes")
        originals[name] = prefix / "lib" / name
        copy = folder / bundled_name(name)
        copy.write_bytes(without_prefix(originals[name].read_bytes(), prefix))
        copy.chmod(0o755)
        subprocess.run([os.environ["STRIP"], "--strip-unneeded", copy], check=True)
        patchelf("--set-soname", copy.name, copy)
        wanted += foreign_needs(copy)
    return list(originals.values())


def relink(binary: Path, folders: list[Path]) -> None:
    for name in foreign_needs(binary):
        patchelf("--replace-needed", name, bundled_name(name), binary)
    places = [f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders]
    patchelf("--remove-rpath", binary)
    patchelf("--set-rpath", ":".join(places), binary)


def packages_of(environment: Path, libraries: list[Path], names: list[str]) -> list[Package]:
    """The conda packages that have one of these libraries, or one of these names"""
    wanted = {os.path.relpath(library, environment) for library in libraries}
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    return [each for each in records if each["name"] in names or wanted & set(each["files"])]


def copy_licence(package: Package, folder: Path) -> None:
    name, licence = f"{package['name']}-{package['version']}", package["license"]
    if "GPL" in licence:
        raise SystemExit(f"bundle: {name} is under the {licence}, and rt bundles no copyleft code")
    if licence == "blessing":
        (folder / name).mkdir()
        (folder / name / "LICENSE").write_text("SQLite is in the public domain.\n")
    else:
        shutil.copytree(Path(package["extracted_package_dir"], "info/licenses"), folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path, help="the installed rt")
    parser.add_argument("built", type=Path, help="a prefix of libraries, with licenses/")
    parser.add_argument("environment", type=Path, help="a conda environment with the rest")
    given = parser.parse_args()
    folder = given.tree / "lib/rt"
    libraries = copy_libraries(given.tree, folder, [given.built, given.environment])
    for binary in binaries_in(given.tree):
        relink(binary, [given.tree / "lib", folder])

    licences = given.tree / "share/doc/rt/licenses"
    shutil.copytree(given.built / "licenses", licences)
    linked = ["openblas", *(LINKED_FOR_CUDA if (folder / "plugins/cuda.so").exists() else [])]
    for package in packages_of(given.environment, libraries, linked):
        copy_licence(package, licences)


if __name__ == "__main__":
    main()
