"""Times one node step as a plain Python loop, beside the C++ node: node.py PROGRAM

PROGRAM prints the best seconds that the same step takes in C++. The cost is `nll`, with a target mean for
each object. The loop gives only the gradient in the mean, and screens nothing.
"""

import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

NEIGHBORS, OBJECTS, DIM, REPEATS = 1000, 100, 6, 3


@dataclass(slots=True)
class Message:
    sender: str
    object_id: str
    counter: int
    mean: NDArray[np.float64]
    cov: NDArray[np.float64]


@dataclass(slots=True)
class Reply:
    receiver: str
    object_id: str
    counter: int
    gradient: NDArray[np.floating[Any]]


def step(inbox: list[Message], targets: dict[str, NDArray[np.float64]]) -> list[Reply]:
    newest: dict[tuple[str, str], Message] = {}
    for message in inbox:
        key = message.sender, message.object_id
        if key not in newest or message.counter > newest[key].counter:
            newest[key] = message
    replies = []
    for message in newest.values():
        gradient = np.linalg.solve(message.cov, message.mean - targets[message.object_id])
        replies.append(Reply(message.sender, message.object_id, message.counter, gradient))
    return replies


def python_seconds() -> float:
    random = np.random.default_rng(1)
    targets = {f"landmark{k}": random.normal(size=DIM) for k in range(OBJECTS)}
    inbox: list[Message] = []
    for sender in (f"robot{k}" for k in range(NEIGHBORS)):
        means, roots = random.normal(size=(OBJECTS, DIM)), random.normal(size=(OBJECTS, DIM, DIM))
        covs = roots @ roots.swapaxes(1, 2) + np.eye(DIM)
        inbox += (Message(sender, name, 1, means[k], covs[k]) for k, name in enumerate(targets))
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        step(inbox, targets)
        times.append(time.perf_counter() - start)
    return min(times)


def main(program: str) -> None:
    repetitions = [
        [python_seconds(), *map(float, subprocess.check_output([program]).split())] for _ in range(REPEATS)
    ]
    theirs, *ours = np.min(repetitions, axis=0)
    print(f"One node step: {NEIGHBORS:,} neighbours x {OBJECTS} objects, d = {DIM}, nll")
    print(f"Python loop    {1e3 * theirs:9.1f} ms")
    for name, seconds in zip(("messages", "batches"), ours, strict=True):
        print(f"Node, {name:8} {1e3 * seconds:9.1f} ms {theirs / seconds:7.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
