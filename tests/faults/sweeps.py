"""Fails each allocation or write of a job in turn."""

import collections
import re
from dataclasses import dataclass

from injector import holding
from verdicts import fault_in_resuming, fault_of, leftovers

from harness import SANITIZED

FOR_EVER = 10**15
# They allocate for whoever calls them.
GO_BETWEENS = ("injector.so", "libc.so", "ld-linux", "libasan.so")
# These crash, leak or end the process when some allocation of their own fails.
FRAGILE = ("libcrypto", "libhdf", "libhts", "libminizip", "libopenblas")
# These allocate with no lock held that a fork would break.
FORKABLE = ("rt", "libjansson", "libz", "libyaml")


@dataclass
class Call:
    kind: str
    what: str  # an allocation's stack, or the name of a system call
    number: int  # as an order counts it
    start: int  # the allocation at which its trial forks

    @property
    def owner(self):
        """Of an allocation, "rt" or a library such as "libz"; of a write, the system call."""
        return owner_of(self.what) if self.kind == "allocations" else self.what


def owner_of(stack):
    if "libminizip" in stack:  # it mishandles zlib's failures too
        return "libminizip"
    first = next((place for place in stack.split() if not place.startswith(GO_BETWEENS)), "")
    name = re.match(r"lib[a-z]+", first)
    return name[0] if name and name[0] != "librt" else "rt"


def calls_in(log, removes_folders=False, can_fork=True):
    """A fork has neither the other threads nor SQLite's locks, and an open folder that it removes
    cannot be put back. So no fork comes after any of those."""
    allocations = writes = start = 0
    for word, _, what in (line.partition(" ") for line in log):
        can_fork = can_fork and word != "thread" and "libsqlite" not in what
        can_fork = can_fork and not (removes_folders and what.startswith("mkdir"))
        if word == "allocation":
            allocations += 1
            if can_fork and owner_of(what) in FORKABLE:
                start, writes = allocations, 0
            yield Call("allocations", what, allocations, start)
        elif word == "write":
            writes += 1
            yield Call("writes", what, writes, start)


def sweep(job, kind, choose=list):
    """Gives the number of calls by owner, and the faults as (what, messages, call).

    A write fails once alone, and once with all that follow it, as on a full disk.
    """
    counts, faults = collections.Counter(), []
    with holding(job.words, job.libraries) as run:
        clean = run.trial("census")
        assert clean.status == 0, clean.messages
        assert all(line.startswith("live libc.so") for line in leftovers(clean)), leftovers(clean)
        every = calls_in(clean.log, "train" not in job.words, job.can_fork)
        calls = [each for each in every if each.kind == kind]
        clean.log = [line for line in clean.log if line.startswith(("live ", "open "))]
        for call in choose(each for each in calls if each.owner not in FRAGILE):
            run.go_to(call.start)
            counts[call.owner] += 1
            for last in (call.number, FOR_EVER)[: 1 + (kind == "writes")]:
                trial = run.trial(f"{kind} {call.number} {last}")
                (failed,) = (each for each in calls_in(trial.log) if each.kind == kind)
                # Under ASan, the census may be out by a few calls.
                if SANITIZED and failed.owner in FRAGILE:
                    continue
                fault = fault_of(trial, clean, kind)
                if fault is None and last == FOR_EVER:
                    fault = fault_in_resuming(trial, clean, job.words)
                if fault:
                    faults.append((fault, trial.messages, call))
    return counts, faults


def one_for_each_caller(calls):
    """The first allocation from each pair of innermost callers, or the first write of each kind."""
    firsts = {}
    for call in calls:
        places = [place for place in call.what.split() if not place.startswith(GO_BETWEENS)]
        firsts.setdefault(tuple(places[:2]), call)
    return firsts.values()
