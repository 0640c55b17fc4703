"""What a rank-16 adapter adds to loading ESM-2 650M, beside peft's merge_and_unload()."""

from embed import TRAINED, TRIAL
from timing import WHOLE_PROCESS, Part, output_of, whole_process


def measure(part: Part) -> None:
    """rt's times are of the whole process, for one residue, with the files in the page cache."""
    name = part.size(TRAINED["esm2-650m"], TRIAL["esm2-8m"])[0]
    model = output_of(*part.rt("pull", "--model", name)).strip()
    job = part.rt("embed", "--model", model, "--tokens", "0,4,2", "-o", "/dev/null")

    def seconds(*words: object) -> float:
        runs = range(part.size(3, 1))
        return min(whole_process(*job, *words, folder=part.folder).seconds for _ in runs)

    for kind in "LoRA", "DoRA":
        merging = part.peer("adapter_peer.py", model, kind, part.folder / kind, part.threads)[0]
        plain, adapted = seconds(), seconds("--lora", kind)
        part.add("Loading ESM-2 650M, seconds", plain, kind)
        part.add("With a rank-16 adapter on every matrix of its blocks", adapted, kind)
        part.add("The ratio", adapted / plain, kind)
        part.add("peft's merge alone, seconds", merging, kind)
        if kind == "LoRA":
            peers = {"peft": 1 / merging}
            part.compare("Merge LoRA, ESM-2 650M", "merges", WHOLE_PROCESS, 1 / adapted, peers)
