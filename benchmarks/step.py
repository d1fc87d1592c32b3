"""Times one guided SimCLR step of the trainer against careful PyTorch, at the paper's model sizes.

Both sides do all the work in every step: embed the clean data, search, score, draw two views, and update on
the full batch. Each runs in a fresh process, so that its peak memory is its own.

    python -m benchmarks.step --root data Cora PROTEINS [--device cuda] [--precision bfloat16] [--cuda-graph]
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from itertools import pairwise

import torch

from benchmarks.step_baseline import BaselineStep
from engage_ops.train import Settings, Trainer, load_dataset
from engage_ops.train.inputs import collate

MODELS = {
    "Cora": ("gcn", (6144, 512)),
    "CiteSeer": ("gcn", (8192, 256)),
    "Photo": ("gcn", (4096, 512)),
    "Computers": ("gcn", (2048, 512)),
    "PROTEINS": ("gin", (128,) * 2),
    "IMDB-BINARY": ("gin", (64,) * 5),
    "NCI1": ("gin", (512,) * 6),
    "REDDIT-BINARY": ("gin", (96,) * 5),
    "COLLAB": ("gin", (64,) * 5),
}


def settings_for(name: str, options: argparse.Namespace, steps: int) -> Settings:
    encoder, widths = MODELS[name]
    return Settings(
        encoder=encoder,
        widths=widths,
        head_width=widths[-1] if encoder == "gcn" else min(sum(widths), 256),
        epochs=steps,
        lr=1e-4,
        lambda_e=-1,
        lambda_f=-1,
        warmup=0,
        refresh=1,
        precision=options.precision,
        recompute=options.recompute,
        cuda_graph=options.cuda_graph,
    )


def measure(name: str, side: str, options: argparse.Namespace) -> tuple[float, float]:
    """The median seconds of a step, and the peak gigabytes (on the CPU, of the whole process)."""
    device = torch.device(options.device)
    on_gpu = device.type == "cuda"
    untimed = 5 if on_gpu else 1  # on a GPU this includes capturing the CUDA graph
    settings = settings_for(name, options, untimed + (options.steps or (20 if on_gpu else 3)))
    data = collate(load_dataset(name, options.root))
    ends = []

    def note_time(_: object = None) -> None:
        if on_gpu:
            torch.cuda.synchronize(device)
        ends.append(time.perf_counter())

    if side == "engage":
        Trainer(data, device=device, **asdict(settings)).fit(progress=False, on_epoch=note_time)
    else:
        step = BaselineStep(data, settings, device)
        for _ in range(settings.epochs):
            step()
            note_time()
    seconds = statistics.median(end - start for start, end in pairwise(ends[untimed - 1 :]))
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return seconds, (torch.cuda.max_memory_allocated(device) if on_gpu else host_peak) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=list(MODELS))
    parser.add_argument("--root", required=True)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--precision", default="float32", help="for both sides")
    parser.add_argument("--steps", type=int, help="timed steps (default: 3, or 20 on a GPU)")
    parser.add_argument("--recompute", action="store_true")
    parser.add_argument("--cuda-graph", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.datasets) - set(MODELS):
        parser.error(f"no model for {', '.join(unknown)}; choose from {', '.join(MODELS)}")

    print(f"{options.device}, {torch.get_num_threads()} threads, {options.precision}\n")
    print("| data set | PyTorch, ms | engage, ms | speed-up | PyTorch, GB | engage, GB |")
    print("|---|--:|--:|--:|--:|--:|")
    speedups = []
    for name in options.datasets:
        results = []
        for side in ("baseline", "engage"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                results.append(process.submit(measure, name, side, options).result())
        (theirs, their_peak), (ours, our_peak) = results
        speedups.append(theirs / ours)
        times = f"{theirs * 1e3:,.1f} | {ours * 1e3:,.1f} | {speedups[-1]:.2f}"
        print(f"| {name} | {times} | {their_peak:.1f} | {our_peak:.1f} |", flush=True)
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
