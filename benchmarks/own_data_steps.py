"""Times each step from a user's files to evaluated embeddings, on real files and on ten copies of them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import markdown, own_data, results

INPUTS = ("facebook", "BBBP")


def write_copies(name: str, root: Path, copies: int, folder: Path) -> None:
    """The copies of a graph have ids of their own, and no edge between them."""
    import pandas as pd

    files = {f"{name}/edges.csv": ["id_1", "id_2"], f"{name}/nodes.csv": ["id"]}
    for file, ids in (files if name in own_data.GRAPHS else {f"molecules/{name}.csv": []}).items():
        frame = pd.read_csv(root / file, dtype=str, na_filter=False)
        (folder / file).parent.mkdir(exist_ok=True)
        parts = [frame.assign(**{id: f"{copy}-" + frame[id] for id in ids}) for copy in range(copies)]
        pd.concat(parts).to_csv(folder / file, index=False)


def time_steps(
    name: str, folder: Path, device: torch.device, evaluates: bool
) -> tuple[int, dict[str, float]]:
    from engage_ops.train import Trainer, load_model, write_embeddings
    from engage_ops.train.evaluation.targets import Targets

    seconds = {}

    @contextmanager
    def step(what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[what] = time.perf_counter() - start

    with step("read the files"):
        data = own_data.read(name, folder)
    with step("fit the features, and set up"):
        trainer = Trainer(data, epochs=1, device=device)
    with step("one guided epoch"):
        trainer.fit(progress=False)
    with step("save and load the model"):
        trainer.save(folder / "model.pt")
        model = load_model(folder / "model.pt", device=device)
    with step("embed"):
        embeddings = model.embed(data)
    for suffix in (".csv", ".parquet"):
        with step(f"write {suffix}"):
            write_embeddings(folder / f"embeddings{suffix}", embeddings, data)
    if evaluates:
        with step("evaluate"):
            Targets.of(data).evaluate(
                embeddings, trainer.level, split="scaffold" if "smiles" in data else None
            )
    return len(embeddings), seconds


def main() -> None:
    import engage_ops.train.evaluation.protocols  # noqa: F401 (so that no step pays for an import)

    parser = results.parser("benchmarks.own_data_steps", __doc__)
    parser.add_argument("--root", type=Path, required=True, help="holds facebook/ and molecules/")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--copies", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--no-evaluation", action="store_true", help="leave out the slowest step")
    options = parser.parse_args()
    for name in options.inputs:
        for copies in options.copies:
            with TemporaryDirectory() as folder:
                write_copies(name, options.root, copies, Path(folder))
                count, seconds = time_steps(name, Path(folder), options.device, not options.no_evaluation)
            row = {"input": name, "copies": copies, "embeddings": count, "seconds": seconds}
            print(row, flush=True)
            results.store("own_data_steps", [row], ["input", "copies"], options.device, options.out)


def table(stored: results.Stored) -> str:
    found = stored.newest("own_data_steps")
    assert found is not None
    rows = sorted(found.rows, key=lambda row: (INPUTS.index(row["input"]), row["copies"]))
    header = [
        f"{row['input']} x {row['copies']}: {row['embeddings']:,} "
        + ("nodes" if row["input"] in own_data.GRAPHS else "molecules")
        for row in rows
    ]
    times = [{step: f"{seconds:.2f}" for step, seconds in row["seconds"].items()} for row in rows]
    lines = [[step, *(column.get(step, "not run") for column in times)] for step in max(times, key=len)]
    return f"{found.caption}, in seconds:\n\n" + markdown.table(["step", *header], lines)


if __name__ == "__main__":
    main()
