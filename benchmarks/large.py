"""Times the default settings on large graphs: whole runs with and without guidance, and a sampled step."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import torch
from torch_geometric.data import Batch, Data

from benchmarks import compare, markdown, measure, peers, results
from benchmarks.compare import EAGER, OURS
from benchmarks.plain_trainer import PlainTrainer
from engage_ops.train import Trainer
from engage_ops.train.data.neighbor_sampler import FanoutSampler
from engage_ops.train.guides.built_in import sam
from examples.train_large_graph import communities

# Nodes, edges for each, and features. The last is the size of ogbn-products.
SIZES = {
    "50k": (50_000, 10, 64),
    "100k": (100_000, 10, 64),
    "300k": (300_000, 10, 64),
    "1M": (1_000_000, 10, 64),
    "2.4M": (2_449_030, 50, 100),
}


def whole_run(size: str, guided: bool, device: torch.device) -> results.Row:
    """Meant for a process of its own, whose peak memory includes torch and the data."""
    data, scoring = communities(*SIZES[size]), []
    synchronize = torch.get_device_module(device).synchronize

    def timed_sam(*arguments):
        synchronize()
        started = time.perf_counter()
        scores = sam(*arguments)
        synchronize()
        scoring.append(time.perf_counter() - started)
        return scores

    Trainer(communities(100), device=device, epochs=1).fit(progress=False)  # loads the libraries
    started = time.perf_counter()
    trainer = Trainer(data, guide=timed_sam if guided else "random", device=device)
    trainer.fit(progress=False).embed()
    return {
        "contender": "guided" if guided else "random",
        "seconds": time.perf_counter() - started,
        "scoring_seconds": sum(scoring),
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "edges": data.num_edges,
        "sampled": bool(trainer.settings.fanout),
    }


def sampled_step(size: str, device: torch.device, seconds: float) -> list[results.Row]:
    """PyG's sampler needs pyg-lib, so the peer is given its subgraphs and scores for nothing."""
    data = communities(*SIZES[size])
    ours = Trainer(data, device=device, guide="even", warmup=0, epochs=10**6, fanout=(10, 5), epoch_steps=10)
    plain = PlainTrainer([data], replace(ours.settings, guide="sam"), device)
    sampler, seeds = FanoutSampler(ours.graph, ours.settings.fanout), ours.settings.batch_size
    samples = [
        sampler.sample(torch.randperm(data.num_nodes, device=device)[:seeds]).trimmed() for _ in range(10)
    ]
    anchors = torch.arange(seeds, device=device)

    def plain_epoch() -> None:
        for nodes, edge_index, *_ in samples:
            part = Batch.from_data_list([Data(plain.data.x[nodes], edge_index)])
            plain.step(part, part.x.new_full(nodes.shape, 0.5), anchors)

    calls = {OURS: ours.train_epoch, EAGER: peers.tf32()(plain_epoch)}
    timed = measure.seconds_per_call(calls, device, enough=seconds)
    return [{"contender": name, "seconds": epoch / len(samples)} for name, epoch in timed.items()]


def main() -> None:
    parser = compare.parser("benchmarks.large", __doc__)
    parser.add_argument("--inputs", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--mode", choices=("run", "step"), default="run")
    options = parser.parse_args()

    def run(size: str) -> None:
        if options.mode == "step":
            rows = sampled_step(size, options.device, options.seconds)
        else:
            rows = []
            for guided in (True, False):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    rows.append(process.submit(whole_run, size, guided, options.device).result())
        rows = [{"mode": options.mode, "input": size} | row for row in rows]
        print(rows, flush=True)
        results.store("large", rows, ["mode", "input"], options.device, options.out)

    compare.for_each(options.inputs, run, options.minutes)


def runs_table(stored: results.Stored) -> str:
    def table(found: results.Measurement) -> str:
        cases, rows = compare.by_input(found.rows), []
        for size in filter(cases.__contains__, SIZES):
            guided, random = cases[size]["guided"], cases[size]["random"]
            times = [markdown.number(run["seconds"]) for run in (guided, random)]
            ratio, share = (
                guided["seconds"] / random["seconds"],
                guided["scoring_seconds"] / guided["seconds"],
            )
            steps, edges = "sampled" if guided["sampled"] else "whole graph", f"{guided['edges'] / 1e6:.3g}M"
            rows.append(
                [
                    size,
                    steps,
                    edges,
                    *times,
                    f"{ratio:.2f}",
                    f"{share:.0%}",
                    f"{guided['peak_bytes'] / 1e9:.1f}",
                ]
            )
        header = [
            "nodes",
            "steps on",
            "edges",
            "guided, s",
            "random, s",
            "ratio",
            "of that, scoring",
            "host GB",
        ]
        return markdown.table(header, rows, labels=2)

    return stored.on_each_device("large", table, mode="run")


def step_table(stored: results.Stored) -> str:
    def table(found: results.Measurement) -> str:
        rows = []
        for size, case in compare.by_input(found.rows).items():
            ours, theirs = (markdown.number(1e3 * case[name]["seconds"]) for name in (OURS, EAGER))
            rows.append([size, ours, f"{theirs} ({markdown.times(compare.speed_ups(case)[EAGER])})"])
        return markdown.table(["nodes", "engage with its sampling, ms", "eager without, ms"], rows)

    return stored.on_each_device("large", table, mode="step")


if __name__ == "__main__":
    main()
