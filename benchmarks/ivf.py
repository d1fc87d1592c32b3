"""From what size quantised search pays, what it misses, and what that does to the scores."""

import argparse
import time
from collections.abc import Callable

import faiss
import torch
from torch import Tensor

import engage_ops
from benchmarks import measure
from benchmarks.cases import NEIGHBORS, recall, sampled_distances


def embeddings(rows: int, device: torch.device) -> Tensor:
    """16 hidden factors in 100 loose clusters, through a random ReLU layer of width 64."""
    torch.manual_seed(0)
    factors = torch.randn(100, 16)[torch.randint(100, (rows,))] + torch.randn(rows, 16)
    return (factors @ torch.randn(16, 64)).relu().to(device)


def timed(search: Callable[[Tensor, int], Tensor], z: Tensor) -> tuple[Tensor, float]:
    start = time.perf_counter()
    found = search(z, NEIGHBORS)
    torch.get_device_module(z.device).synchronize()
    return found, time.perf_counter() - start


def score_error(z: Tensor, found: Tensor) -> Tensor:
    """How far the sampled rows' scores are from those that their true neighbours give."""
    rows, distances = sampled_distances(z)
    corrected = found.index_put((rows,), distances.topk(NEIGHBORS, largest=False).indices)
    return (engage_ops.sam_scores(z, found) - engage_ops.sam_scores(z, corrected))[rows].abs()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ivf", description=__doc__)
    parser.add_argument("--device", type=torch.device, default=measure.DEFAULT_DEVICE)
    parser.add_argument("--rows", nargs="+", type=int, default=[3_000, 10_000, 30_000, 100_000, 1_000_000])
    parser.add_argument("--exact-up-to", type=int, default=300_000, help="exact search is quadratic")
    args = parser.parse_args()

    build = "faiss-gpu" if hasattr(faiss, "StandardGpuResources") else "faiss-cpu"
    print(f"{measure.describe(args.device)}; {build} {faiss.__version__}\n")
    print("| rows | exact, s | IVF, s | recall | score error, mean / max |\n|--:|--:|--:|--:|--:|")
    for search in (engage_ops.knn, engage_ops.IVFSearch()):
        timed(search, embeddings(3_000, args.device))  # loads the libraries
    for rows in args.rows:
        z = embeddings(rows, args.device)
        exact = f"{timed(engage_ops.knn, z)[1]:.3g}" if rows <= args.exact_up_to else "not run"
        found, seconds = timed(engage_ops.IVFSearch(), z)
        error = score_error(z, found)
        quality = f"{recall(z, found):.1%} | {error.mean():.4f} / {error.max():.4f}"
        print(f"| {rows:,} | {exact} | {seconds:.3g} | {quality} |", flush=True)


if __name__ == "__main__":
    main()
