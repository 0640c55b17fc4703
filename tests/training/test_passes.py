"""How `auto` cuts a batch into passes, on devices that have little memory or refuse some."""

import re
from typing import NamedTuple

import pytest

from backends import options_for
from gpu import machine, read_trace, values
from harness import refuse, succeed
from lavapipe import shimmed
from training import bytes_of, fragments, gradients, job_for, saved, worst_error, write_reads

WORKSPACE = 32 << 20  # what the CUDA backend allocates for itself
on_stand_ins = pytest.mark.tier(sanitized="never", reason="the backends have sanitized tests")


class Plan(NamedTuple):
    micro_batch: int
    recomputes: bool
    bytes: float
    messages: str


def job(folder, *options):
    sizes = ["--layers", 8, "--schedule", "constant"]
    return job_for("cfdna", "--steps", 1, *sizes, "-o", folder, *options)


def plan(folder, *options, **how):
    text = succeed(*job(folder, *options), **how).stderr
    found = re.search(r"micro-batches of (\d+)(, with recomputation,)? take up to (\S+ .B)", text)
    return Plan(int(found[1]), bool(found[2]), bytes_of(found[3]), text)


def within(size):
    return ["--memory-limit", f"{int(size / 1000)}kB"]


def test_a_processor_takes_smaller_passes_until_recomputation_is_cheaper():
    whole = plan("whole")
    assert whole[:2] == (8, False)
    assert plan("asked", "--recompute", "yes").bytes < whole.bytes / 2
    assert plan("half", *within(0.8 * whole.bytes))[:2] == (4, False)
    assert plan("little", *within(0.25 * whole.bytes)).recomputes
    words = "with a micro-batch of 1, but only 100 kB is free"
    refuse(1, words, *job("whole", "--resume"), *within(1e5))


def test_a_processor_cuts_a_large_batch_alike_at_any_thread_count_unless_it_is_resumed():
    large = ["--layers", 1, "--data", write_reads(fragments(64, 4), "many.fastq"), "--batch", 64]
    assert plan("one", *large, "--threads", 1)[:2] == (16, False)
    assert plan("many", *large, "--threads", 24)[:2] == (16, False)
    plan("whole", *large, "--micro-batch", 64)
    assert plan("whole", *large, "--resume", "--steps", 2)[:2] == (64, False)


def test_a_resumed_run_recomputes_to_keep_its_passes_and_warns_if_it_cannot():
    whole = plan("unbroken", "--steps", 2)
    plan("resumed")
    resumed = plan("resumed", "--steps", 2, "--resume", *within(0.8 * whole.bytes))
    assert resumed[:2] == (8, True)
    assert "warning" not in resumed.messages
    assert saved("resumed") == saved("unbroken")
    cramped = plan("resumed", "--steps", 3, "--resume", *within(0.8 * resumed.bytes))
    assert cramped.micro_batch < 8
    assert "the run had micro-batches of 8" in cramped.messages


@on_stand_ins
def test_memory_that_a_card_calls_free_and_refuses_costs_only_speed():
    memory = 1 << 30

    def on_card(**settings):
        return options_for("cuda") | {"env": machine(devices=1, memory=memory, **settings)}

    whole = plan("whole", "--layers", 2, **on_card())
    assert whole[:2] == (8, False)
    assert "refused" not in whole.messages
    left = WORKSPACE + int(0.7 * whole.bytes)
    cramped = plan("cramped", "--layers", 2, **on_card(taken=memory - left))
    assert "refused" in cramped.messages
    assert cramped.bytes < 0.8 * whole.bytes
    assert worst_error(gradients("cramped"), gradients("whole")) < 1e-4


@on_stand_ins
def test_a_pass_fits_in_the_largest_buffer():
    sizes = ["--layers", 1, "--inner", 512]
    how = options_for("vulkan") | {"env": shimmed(allocation=8 << 20, devices="d")}
    cut = plan("cut", *sizes, **how)
    assert cut.micro_batch < 8
    assert "refused" not in cut.messages
    asked = job("cut", *sizes, "--resume", "--micro-batch", 8)
    refuse(1, "in one piece with a micro-batch of 8", *asked, **how)


@on_stand_ins
def test_the_host_waits_for_a_card_as_often_in_eight_passes_as_in_one():
    def waits(micro_batch):
        how = options_for("cuda") | {"env": machine(devices=1, trace="trace")}
        plan(f"in {micro_batch}", "--layers", 1, "--micro-batch", micro_batch, **how)
        calls = values(read_trace(), "call")
        return sum("Synchronize" in call for call in calls), calls.count("cuGraphLaunch")

    one, eight = waits(8), waits(1)
    assert eight[1] >= one[1] + 14
    assert eight[0] == one[0]
