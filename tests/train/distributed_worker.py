"""What each of the two processes of `test_distributed.py` runs."""

import sys
from pathlib import Path

import torch
from train_samples import SMALL, communities, molecules

from engage_ops.cli import main
from engage_ops.train import Objective, Trainer
from engage_ops.train.distributed import gather, rank

CASES = {
    f"{level}-{objective}": (data, objective)
    for level, data in (("nodes", communities(121)), ("graphs", molecules(25)))  # shares of unequal size
    for objective in ("simclr", "simsiam", "jse", "bgrl", "cca-ssg", "lagraph")
    if (level, objective) != ("nodes", "jse")  # its shuffle differs from process to process
}


def gradients(case):
    """The gradient of one step on fixed views: scores of 0 and 1 leave nothing to chance."""
    data, objective = CASES[case]
    trainer = Trainer(
        data,
        **SMALL | {"epochs": 1, "warmup": 0, "lambda_e": -torch.inf, "lambda_f": 0},
        objective=objective,
        guide=lambda graph, embed, settings: (graph.x[:, 0] > 0).float(),
    )
    return [part.grad for part in trainer.fit(progress=False)._state.model.parameters() if part.requires_grad]


def drawn_edges():
    masks = []

    class Recorder(Objective):
        def forward(self, encoder, view1, view2, batch):
            masks.append(view1.edge_mask)
            return gather(encoder.embed(view1, batch.anchors)).mean()

    Trainer(communities(), objective=Recorder, **SMALL).fit(progress=False)
    return torch.stack(masks)


if __name__ == "__main__":
    folder, root = map(Path, sys.argv[1:])
    report = {
        "gradients": {case: gradients(case) for case in CASES},
        "edges": drawn_edges(),
        "sampled": Trainer(communities(), fanout=(3, 2), batch_size=50, **SMALL).fit(progress=False).embed(),
        "batched": Trainer(molecules(25), batch_size=8, **SMALL).fit(progress=False).embed(),
    }
    torch.save(report, folder / f"rank{rank()}.pt")
    where = ["--dataset", "Tiny", "--root", str(root), "--out", str(folder / "run")]
    sys.exit(main(["train", *where, "--epochs", "2", "--seeds", "2", "--device", "cpu"]))
