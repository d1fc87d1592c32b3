"""From what size quantised search pays, what it misses, and what that does to the scores."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

import engage_ops
from benchmarks import markdown, results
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
    import faiss

    parser = results.parser("benchmarks.ivf", __doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[3_000, 10_000, 30_000, 100_000, 1_000_000])
    parser.add_argument("--exact-up-to", type=int, default=300_000, help="exact search is quadratic")
    options = parser.parse_args()

    library = f"faiss-{'gpu' if hasattr(faiss, 'StandardGpuResources') else 'cpu'} {faiss.__version__}"
    for search in (engage_ops.knn, engage_ops.IVFSearch()):
        timed(search, embeddings(3_000, options.device))  # loads the libraries
    for rows in options.rows:
        z = embeddings(rows, options.device)
        found, seconds = timed(engage_ops.IVFSearch(), z)
        error = score_error(z, found)
        row = {
            "rows": rows,
            "library": library,
            "exact_seconds": timed(engage_ops.knn, z)[1] if rows <= options.exact_up_to else None,
            "seconds": seconds,
            "recall": recall(z, found),
            "mean_error": error.mean().item(),
            "max_error": error.max().item(),
        }
        print(row, flush=True)
        results.store("ivf", [row], ["rows"], options.device, options.out)


def table(stored: results.Stored) -> str:
    def of(found: results.Measurement) -> str:
        header = [
            "rows",
            "exact, s",
            f"IVF of {found.rows[0]['library']}, s",
            "recall",
            "score error, mean / max",
        ]
        rows = [
            [
                f"{row['rows']:,}",
                markdown.number(row["exact_seconds"]) if row["exact_seconds"] else "not run",
                markdown.number(row["seconds"]),
                f"{row['recall']:.1%}",
                f"{row['mean_error']:.4f} / {row['max_error']:.4f}",
            ]
            for row in sorted(found.rows, key=lambda row: row["rows"])
        ]
        return markdown.table(header, rows, labels=0)

    return stored.on_each_device("ivf", of)


if __name__ == "__main__":
    main()
