"""Times goyolox's ring beside PyTorch's gloo: an all-reduce of 36 MB of float32 between processes on this host.

    python test/peers/gloo.py bin/goyolox

The two take turns, so that both meet the same load. Each turn gives the median of its steps.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

BYTES = 36_000_000  # about the gradients of YOLOX-s
WARM_UP = 3


def gloo_rank(rank: int, ranks: int, steps: int, size: int, folder: Path) -> None:
    dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=ranks)
    values = torch.empty(size // 4)
    seconds = torch.zeros(WARM_UP + steps, dtype=torch.float64)
    for step in range(len(seconds)):
        values.fill_(rank + 1)
        dist.barrier()
        start = time.perf_counter()
        dist.all_reduce(values)
        seconds[step] = time.perf_counter() - start
    assert bool((values == ranks * (ranks + 1) // 2).all())
    dist.all_reduce(seconds, dist.ReduceOp.MAX)  # a step lasts until the last rank has its sum
    if rank == 0:
        (folder / "seconds").write_text(str(statistics.median(seconds[WARM_UP:].tolist())))
    dist.destroy_process_group()


def time_gloo(ranks: int, steps: int, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        mp.start_processes(gloo_rank, (ranks, steps, size, Path(folder)), nprocs=ranks, start_method="fork")
        return float((Path(folder) / "seconds").read_text())


def time_ring(binary: str, ranks: int, steps: int) -> tuple[int, float]:
    """Returns the size nearest to BYTES among those that the binary timed, and its seconds."""
    command = [binary, "bench", "allreduce", "--device", "cpu", "-d", str(ranks), "--steps", str(steps), "--json"]
    results = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["results"]
    row = min(results, key=lambda row: abs(row["bytes"] - BYTES))
    return row["bytes"], row["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)  # as torchrun does

    turns: list[tuple[float, float]] = []
    for _ in range(args.turns):
        size, ring = time_ring(args.binary, args.ranks, args.steps)
        turns.append((ring, time_gloo(args.ranks, args.steps, size)))
    ring, gloo = (statistics.median(seconds) for seconds in zip(*turns, strict=True))
    print(json.dumps({"ranks": args.ranks, "bytes": size, "ring_seconds": ring, "gloo_seconds": gloo, "speedup": gloo / ring, "turns": turns}))


if __name__ == "__main__":
    main()
