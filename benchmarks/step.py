"""Times one guided SimCLR step of the trainer against careful PyTorch, at the paper's model sizes.

Both sides do all the work in every step: embed the clean data, search, score, draw two views, and update on
the full batch.
"""

import argparse
import statistics
from dataclasses import asdict

import torch

from benchmarks import measure
from benchmarks.plain_trainer import PlainTrainer
from engage_ops.train import Settings, Trainer, load_dataset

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


def settings_for(name: str, options: argparse.Namespace) -> Settings:
    encoder, widths = MODELS[name]
    return Settings(
        encoder=encoder,
        widths=widths,
        head_width=widths[-1] if encoder == "gcn" else min(sum(widths), 256),
        lr=1e-4,
        lambda_e=-1,
        lambda_f=-1,
        warmup=0,
        refresh=1,
        precision=options.precision,
        recompute=options.recompute,
        cuda_graph=options.cuda_graph,
    )


def compare(name: str, options: argparse.Namespace) -> tuple[list[float], list[int]]:
    """The seconds and the peak bytes of a step: PyTorch's, then ours."""
    device, settings = options.device, settings_for(name, options)
    graphs = load_dataset(name, options.root)
    plain, trainer = (
        PlainTrainer(graphs, settings, device),
        Trainer(graphs, device=device, **asdict(settings)),
    )
    steps = {"PyTorch": lambda: plain.epoch(0), "engage": trainer.train_epoch}
    peaks = [measure.peak_bytes(step, device) for step in steps.values()]
    for _ in range(5 if options.cuda_graph else 0):  # until the graph is captured
        steps["engage"]()
    return list(measure.seconds_per_call(steps, device, warm=steps).values()), peaks


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.step", description=__doc__)
    parser.add_argument("datasets", nargs="*", default=list(MODELS))
    parser.add_argument("--root", required=True)
    parser.add_argument("--device", type=torch.device, default=measure.DEFAULT_DEVICE)
    parser.add_argument("--precision", default="float32", help="for both sides")
    parser.add_argument("--recompute", action="store_true")
    parser.add_argument("--cuda-graph", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.datasets) - set(MODELS):
        parser.error(f"no model for {', '.join(unknown)}; choose from {', '.join(MODELS)}")

    print(f"{measure.describe(options.device)}; {options.precision}\n")
    print("| data set | layers | PyTorch, ms | engage, ms | speed-up | PyTorch, GB | engage, GB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    speedups = []
    for name in options.datasets:
        (theirs, ours), peaks = compare(name, options)
        speedups.append(theirs / ours)
        encoder, widths = MODELS[name]
        layers = f"{widths[0]} x {len(widths)}" if encoder == "gin" else ", ".join(map(str, widths))
        times = f"{theirs * 1e3:,.1f} | {ours * 1e3:,.1f} | {speedups[-1]:.2f}"
        memory = " | ".join(f"{peak / 1e9:.2f}" for peak in peaks)
        print(f"| {name} | {encoder.upper()} {layers} | {times} | {memory} |", flush=True)
    print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
