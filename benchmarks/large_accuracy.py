"""What sampling, and each cheaper way to score, does to the scores and to accuracy."""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

import engage_ops
from benchmarks import compare, markdown, results
from engage_ops.train import Trainer, evaluate, load_dataset, read_tables
from engage_ops.train.config.tuned import sampled_defaults
from engage_ops.train.guides.built_in import sam
from engage_ops.train.guides.search import LEAST_BASE
from engage_ops.train.runs.figures import mean_and_spread
from examples.train_large_graph import communities

INPUTS = ("planted", "facebook", "Computers")


def quantised_sam(graph: Any, embed: Any, settings: Any) -> Tensor:
    return engage_ops.sam(embed(), settings.k, search=engage_ops.IVFSearch())


def contenders(nodes: int) -> dict[str, dict[str, Any]]:
    """The large path samples and scores as on the largest graphs, with the steps that this one would get."""
    large = sampled_defaults(nodes) | {"search_rows": LEAST_BASE}
    return {
        "whole graph": {"fanout": (), "refresh": 10, "search_rows": nodes},
        "large path": large,
        "exact search": large | {"search_rows": nodes},
        "quantised search": large | {"guide": quantised_sam},
        "refresh=10": large | {"refresh": 10},
        "width 256": large | {"widths": (256,)},
        "random views": large | {"guide": "random"},
        "untrained": large | {"epochs": 0},
    }


def load(name: str, root: Path) -> Data:
    if name == "facebook":
        return read_tables(root / name / "edges.csv", root / name / "nodes.csv", label="page_type")
    return communities(30_000) if name == "planted" else load_dataset(name, root)[0]


def correlation_with_exact(trainer: Trainer) -> float:
    """Of the scores that guided the last step, with exact ones of the final encoder."""
    exact = replace(trainer.settings, search_rows=trainer.graph.num_nodes)
    scores = sam(trainer.graph, trainer.node_embeddings, exact)
    return torch.stack([trainer.scores, scores]).corrcoef()[0, 1].item()


def main() -> None:
    parser = compare.parser("benchmarks.large_accuracy", __doc__)
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=INPUTS)
    parser.add_argument("--contenders", nargs="+", choices=contenders(0), default=list(contenders(0)))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.inputs:
        data, features = load(name, options.root), None
        for who in options.contenders:
            rows = []
            for seed in range(options.seeds):
                chosen = contenders(data.num_nodes)[who]
                trainer = Trainer(data, seed=seed, device=options.device, features=features, **chosen)
                features = trainer.fit(progress=False).features  # positions take long to fit
                test, validation = evaluate(trainer.embed(), data.y, "node", seed)
                agreement = None if trainer.scores is None else correlation_with_exact(trainer)
                figures = {"accuracy": test, "validation": validation, "correlation": agreement}
                rows.append({"input": name, "contender": who, "seed": seed} | figures)
                print(rows[-1], flush=True)
            results.store("large-accuracy", rows, ["input", "contender"], options.device, options.out)


def table(stored: results.Stored) -> str:
    found = stored.newest("large-accuracy")
    if found is None:
        return "Not measured."

    def cell(name: str, who: str) -> str:
        runs = [row for row in found.rows if (row["input"], row["contender"]) == (name, who)]
        text = mean_and_spread([run["accuracy"] for run in runs])
        if not runs or runs[0]["correlation"] is None:
            return text
        return f"{text} ({statistics.fmean(run['correlation'] for run in runs):.2f})"

    rows = [[who, *(cell(name, who) for name in INPUTS)] for who in contenders(0)]
    seeds = len({row["seed"] for row in found.rows})
    return f"Release {found.release}, {seeds} seeds:\n\n{markdown.table(['', *INPUTS], rows)}"


if __name__ == "__main__":
    main()
