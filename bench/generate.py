"""rt generate beside PyTorch and llama.cpp, and its loading."""

import sys

from timing import IS_REFERENCE, PEER_PRECISION, RANDOM_WEIGHTS, Part, output_of, whole_process

# Ratios to PyTorch, by the precision that it runs in
TARGETS = {
    "bf16": {(128, "bf16"): 3, (128, "int8"): 5, (1, "bf16"): 1.2},
    "f32": {(128, "bf16"): 3.2, (128, "int8"): 6.5, (1, "bf16"): 1.2},
}[PEER_PRECISION]


def compare(part: Part, batch: int) -> None:
    """PyTorch runs between rt's two precisions, and llama.cpp next to rt in the same one."""
    size = part.size(batch, 1)

    def llama(precision: str) -> float | None:
        return (
            part.peer("llama_peer.py", size, part.threads, precision)[0] if part.has_llama else None
        )

    def rt(precision: str) -> dict[str, float]:
        return part.bench("generate", "--batch", size, "--precision", precision)

    llama_bf16, bf16 = llama("bf16"), rt("bf16")
    pytorch = part.peer("decode_peer.py", size, part.threads)[0]
    int8, llama_int8 = rt("int8"), llama("int8")
    for precision, report, other in ("bf16", bf16, llama_bf16), ("int8", int8, llama_int8):
        column, ours = f"Batch {batch}, {precision}", report["records_per_second"]
        is_headline = (batch, precision) == (128, "bf16")
        part.add("rt, reads a second", ours, column)
        part.add("PyTorch, unquantised", pytorch, column)
        part.add(
            "Ratio to PyTorch",
            ours / pytorch,
            column,
            at_least=TARGETS.get((batch, precision)),
            binds=IS_REFERENCE or PEER_PRECISION == "f32",
        )
        if other is not None:
            part.add("llama.cpp in BF16 or Q8_0", other, column)
            part.add("Ratio to llama.cpp", ours / other, column)
        part.add("Ceiling, reads a second", report["ceiling_records_per_second"], column)
        part.add_share(report, column, 75 if is_headline else None)
        part.add_memory(report, column, 1.4 if is_headline else None)
        if (batch, precision) in TARGETS:
            peers, method = {"PyTorch": pytorch}, f"{RANDOM_WEIGHTS}; llama.cpp not run"
            if llama_bf16 is not None and other is not None:
                peers["llama.cpp"], method = max(llama_bf16, other), RANDOM_WEIGHTS
            job = f"Generate cfDNA, batch {batch}" + (", int8" if precision == "int8" else "")
            part.compare(job, "reads", method, ours, peers)


def measure(part: Part) -> None:
    compare(part, 128)
    compare(part, 1)


def measure_loading(part: Part) -> None:
    """The whole process, for a read of one base from a full-size f32 file in the page cache."""
    if not (part.folder / "config.json").exists():
        script = "import sys, pathlib, cfdna_torch as c\n"
        script += "c.save(c.Model(c.Config()), pathlib.Path(sys.argv[1]))"
        output_of(sys.executable, "-B", "-c", script, part.folder)
    job = part.rt("generate", "--model", ".", "-n1", "--length=1", "--seed=1", "-o", "/dev/null")
    for _ in range(5):
        seconds = whole_process(*job, folder=part.folder).seconds
        part.add("Loading 530 MB of f32 weights as bf16, seconds", seconds, at_most=1)
