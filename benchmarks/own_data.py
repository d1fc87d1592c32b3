"""Scores the default embeddings of tables and molecules, beside the controls and what one would try first."""

import statistics
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import markdown, results
from engage_ops.train.evaluation.accuracy import METRICS, is_error

TOX21 = (
    "NR-AR NR-AR-LBD NR-AhR NR-Aromatase NR-ER NR-ER-LBD NR-PPAR-gamma SR-ARE SR-ATAD5 SR-HSE SR-MMP SR-p53"
)
GRAPHS: dict[str, dict[str, Any]] = {
    "facebook": {"label": "page_type"},
    "twitch-pt": {"id": "new_id", "features": ["days", "views", "partner"], "label": "mature"},
}
MOLECULES = {
    "BBBP": "p_np",
    "ESOL": "measured log solubility in mols per litre",
    "Lipophilicity": "exp",
    "tox21": TOX21.split(),
}
TASKS = {"twitch-pt": "binary"}  # two thirds are of one class, so accuracy would say little
OURS, PRETRAINED, FOREST = "engage", "trained on HIV", "Morgan, forest"
CONTENDERS = (OURS, "untrained", PRETRAINED, "input alone", "spectral", "Morgan", FOREST)
SPECTRAL_WIDTH, HIV_EPOCHS = 256, 2


def read(name: str, root: Path) -> Any:
    from engage_ops.train import read_molecules, read_tables

    if name in GRAPHS:
        return read_tables(root / name / "edges.csv", root / name / "nodes.csv", **GRAPHS[name])
    return read_molecules(root / "molecules" / f"{name}.csv", label=MOLECULES.get(name, ()))


def spectral(data: Any) -> torch.Tensor:
    """The leading eigenvectors of the normalised adjacency matrix."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import eigsh
    from torch_geometric.utils import to_scipy_sparse_matrix

    adjacency = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes).tocsr()
    scale = diags_array(np.asarray(adjacency.sum(1)).ravel().clip(1) ** -0.5)
    start = np.random.default_rng(0).random(data.num_nodes, np.float32)
    return torch.tensor(eigsh(scale @ adjacency @ scale, SPECTRAL_WIDTH, which="LA", v0=start, tol=1e-4)[1])


def morgan(data: Any) -> torch.Tensor:
    """Counts of radius 2 in 2,048 bins. They validate better than bits."""
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator
    from rdkit.rdBase import BlockLogs

    counts = GetMorganGenerator(radius=2, fpSize=2048).GetCountFingerprintAsNumPy
    with BlockLogs():
        return torch.tensor(np.array([counts(Chem.MolFromSmiles(text)) for text in data.smiles], np.float32))


def forest(x: torch.Tensor, data: Any, seed: int) -> tuple[float, float]:
    """A random forest in place of the evaluation's own model, on the same split."""
    from scipy.sparse import csr_matrix
    from sklearn.ensemble import RandomForestRegressor

    from engage_ops.train.data.molecules import scaffolds
    from engage_ops.train.evaluation.scoring import Scorer
    from engage_ops.train.evaluation.splits import scaffold_split

    class Forest:
        def predict(self, train: np.ndarray, y: np.ndarray, rows: np.ndarray, _: object) -> list[np.ndarray]:
            # On labels of 0 and 1 this is the classifier, and predicts its probabilities.
            share = 0.3 if data.task == "regression" else "sqrt"
            model = RandomForestRegressor(max_features=share, random_state=seed)
            return [model.fit(sparse[train], y).predict(sparse[rows])]

    sparse, split = csr_matrix(x.numpy()), scaffold_split(scaffolds(data.smiles))
    scorer = Scorer(Forest(), [1], data.task, 0, seed)
    columns = data.y.reshape(len(x), -1).double().numpy().T
    figures = np.mean([scorer(y, split.among(~np.isnan(y))) for y in columns], axis=0)
    return tuple((figures * (1 if data.task == "regression" else 100)).tolist())


def contenders(name: str, data: Any, device: torch.device, pretrained: Callable[[], Any]) -> dict[str, Any]:
    """For each, a function from a seed to the test and validation figures."""
    from engage_ops.train import Features, Trainer
    from engage_ops.train.evaluation.targets import Targets

    level, split = ("node", "random") if name in GRAPHS else ("graph", "scaffold")
    score = partial(Targets.of(data).evaluate, level=level, split=split, task=TASKS.get(name))

    def trained(seed: int, **settings: int) -> Any:
        trainer = Trainer(data, seed=seed, device=device, **settings).fit(progress=False)
        return score(trainer.embed(), seed=seed)

    def fixed(embed: Callable[[], torch.Tensor]) -> Callable[[int], Any]:
        once = cache(embed)
        return lambda seed: score(once(), seed=seed)

    found = {OURS: trained, "untrained": partial(trained, epochs=0)}
    if name in GRAPHS:
        return found | {
            "input alone": fixed(lambda: Features.fit(data)(data).x),
            "spectral": fixed(lambda: spectral(data)),
        }
    fingerprints = cache(lambda: morgan(data))
    return found | {
        PRETRAINED: fixed(lambda: pretrained().embed(data)),
        "Morgan": fixed(fingerprints),
        FOREST: lambda seed: forest(fingerprints(), data, seed),
    }


def main() -> None:
    from engage_ops.train import Trainer

    parser = results.parser("benchmarks.own_data", __doc__)
    parser.add_argument("--root", type=Path, required=True, help="holds facebook/, twitch-pt/ and molecules/")
    parser.add_argument("--inputs", nargs="+", choices=[*GRAPHS, *MOLECULES], default=[*GRAPHS, *MOLECULES])
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    @cache
    def pretrained() -> Trainer:
        return Trainer(read("HIV", options.root), epochs=HIV_EPOCHS, device=options.device).fit(
            progress=False
        )

    for name in options.inputs:
        data = read(name, options.root)
        for contender, score in contenders(name, data, options.device, pretrained).items():
            if contender in options.contenders:
                test, validation = zip(*map(score, range(options.seeds)), strict=True)
                row = {"input": name, "contender": contender, "metric": METRICS[TASKS.get(name, data.task)]}
                row |= {"test": test, "validation": validation}
                print(row, flush=True)
                results.store("own_data", [row], ["input", "contender"], options.device, options.out)


def table(stored: results.Stored) -> str:
    found = stored.newest("own_data")
    assert found is not None
    cases = {(row["input"], row["contender"]): row for row in found.rows}
    columns = [contender for contender in CONTENDERS if any(contender == key[1] for key in cases)]
    lines = []
    for name in (*GRAPHS, *MOLECULES):
        rows = {contender: cases[name, contender] for contender in columns if (name, contender) in cases}
        if rows:
            metric = next(iter(rows.values()))["metric"]
            digits, pick = (3, min) if is_error(metric) else (1, max)
            means = {
                contender: round(statistics.fmean(row["test"]), digits) for contender, row in rows.items()
            }
            cells = dict.fromkeys(columns, "")
            for contender, row in rows.items():
                mean = f"{means[contender]:.{digits}f}"
                mean = f"**{mean}**" if means[contender] == pick(means.values()) else mean
                cells[contender] = f"{mean} ± {statistics.pstdev(row['test']):.{digits}f}"
            lines.append([name, metric, *cells.values()])
    return f"{found.caption}:\n\n" + markdown.table(["data set", "metric", *columns], lines, labels=2)


if __name__ == "__main__":
    main()
