"""Times start-up, and `engage train` from TU files to results, each in a fresh process."""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks import inputs, measure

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
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.command", description=__doc__)
    parser.add_argument("--graphs", nargs="+", type=int, default=[50, 5_000, 50_000])
    parser.add_argument("--device", type=torch.device, default=measure.DEFAULT_DEVICE)
    options = parser.parse_args()
    print(f"{measure.describe(options.device)}\n\n| what | seconds |\n|---|--:|")
    for name, arguments in STARTS.items():
        print(f"| `{name}` | {min(seconds(arguments) for _ in range(3)):.2f} |", flush=True)
    for count in options.graphs:
        with TemporaryDirectory() as root:
            write_tiny_graphs(Path(root, "Tiny"), count)
            where = ["--dataset", "Tiny", "--root", root, "--out", f"{root}/run"]
            taken = seconds([*ENGAGE, "train", *where, "--device", str(options.device)])
        print(f"| `engage train` on {count:,} tiny graphs | {taken:.1f} |", flush=True)


if __name__ == "__main__":
    main()
