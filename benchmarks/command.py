"""Times start-up, and `engage train` from TU files to results, each in a fresh process."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import inputs, markdown, results

ENGAGE = ["-m", "engage_ops.cli"]
STARTS = {
    "import torch": ["-c", "import torch"],
    "import engage_ops": ["-c", "import engage_ops"],
    "engage train --help": [*ENGAGE, "train", "--help"],
    "import torch_geometric": ["-c", "import torch_geometric"],
    "from engage_ops.train import Trainer": ["-c", "from engage_ops.train import Trainer"],
}


def seconds(arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def write_tiny_graphs(folder: Path, count: int) -> None:
    """Of 1 to 11 nodes, without features. The class says whether a graph is large."""
    torch.manual_seed(0)
    sizes = torch.randint(1, 12, (count,))
    tables = {
        "A": inputs.batch_of(sizes).edge_index.T + 1,
        "graph_indicator": torch.repeat_interleave(sizes) + 1,
        "graph_labels": sizes > 6,
    }
    (folder / "raw").mkdir(parents=True)
    for part, table in tables.items():
        np.savetxt(folder / "raw" / f"{folder.name}_{part}.txt", table.numpy(), fmt="%d", delimiter=", ")


def train_seconds(count: int, device: torch.device) -> float:
    with TemporaryDirectory() as root:
        write_tiny_graphs(Path(root, "Tiny"), count)
        where = ["--dataset", "Tiny", "--root", root, "--out", f"{root}/run"]
        return seconds([*ENGAGE, "train", *where, "--device", str(device)])


def main() -> None:
    parser = results.parser("benchmarks.command", __doc__)
    parser.add_argument("--graphs", nargs="*", type=int, default=[50, 5_000, 50_000])
    parser.add_argument("--starts", type=int, default=3, help="the best of this many start-ups; 0 skips them")
    options = parser.parse_args()

    def record(what: str, taken: float) -> None:
        print(f"{what}: {taken:.2f} s", flush=True)
        results.store("command", [{"what": what, "seconds": taken}], ["what"], options.device, options.out)

    for name, arguments in STARTS.items() if options.starts else ():
        record(f"`{name}`", min(seconds(arguments) for _ in range(options.starts)))
    for count in options.graphs:
        record(f"`engage train` on {count:,} tiny graphs", train_seconds(count, options.device))


def table(stored: results.Stored) -> str:
    def of(found: results.Measurement) -> str:
        rows = [[row["what"], markdown.number(row["seconds"])] for row in found.rows]
        return markdown.table(["what", "seconds"], rows)

    return stored.on_each_device("command", of)


if __name__ == "__main__":
    main()
