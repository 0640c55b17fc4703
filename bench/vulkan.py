"""Vulkan's tiled linear shader beside the plain one, on lavapipe."""

import json

from timing import PROGRAM, Part, output_of


def gigaflops(kernels: str, precision: str) -> float:
    job = [
        "check-backend",
        "vulkan",
        "--device",
        "llvmpipe",
        "--ops",
        "linear",
        "--bench",
        "--json",
    ]
    job += ["--precision", precision, "--set", f"vulkan.kernels={kernels}"]
    linear = json.loads(output_of(PROGRAM, *job))["checks"][-1]
    return float(linear["flops"] / linear["seconds"] / 1e9)


def measure(part: Part) -> None:
    for precision in part.size(["f32", "bf16"], ["f32"]):
        tiled, plain = gigaflops("tuned", precision), gigaflops("plain", precision)
        part.add("The tiled shader, GFLOP/s", tiled, precision)
        part.add("The plain shader, GFLOP/s", plain, precision)
        part.add("Ratio", tiled / plain, precision, at_least=3)
