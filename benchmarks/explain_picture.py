"""Do the manual's pictures of Mutagenicity hold for other seeds?"""

from functools import partial
from pathlib import Path

import torch
from torch_geometric.utils import scatter

from benchmarks import explain_data, results
from benchmarks.explain import PICTURED, Contest
from engage_ops.explain import ClassActivation, LinearProbe

MUTAGEN = 0


def led_by_nitro(contest: Contest) -> dict[str, float]:
    """Of the molecules with an NO2 group, the share whose atom of most evidence for a mutagen is in one."""
    graphs = contest.everything
    contest.probe = LinearProbe(contest.trainer.encoder, graphs)  # on all labels, as `engage explain` fits it
    evidence = contest.explain(partial(ClassActivation, output=MUTAGEN), graphs).contribution
    has_oxygen = graphs.x[graphs.edge_index, explain_data.ATOMS.index("O")].any(dim=0)
    atoms = graphs.edge_index[:, graphs.groups & has_oxygen].unique()
    leads = evidence == scatter(evidence, graphs.batch, reduce="max")[graphs.batch]
    led = graphs.batch[atoms[leads[atoms]]]
    molecules = {"all": graphs.batch[atoms].unique(), "pictured": led.new_tensor(PICTURED)}
    return {name: round(torch.isin(ids, led).float().mean().item(), 4) for name, ids in molecules.items()}


def main() -> None:
    parser = results.parser("benchmarks.explain_picture", __doc__)
    parser.add_argument("--root", type=Path, default=explain_data.ROOT)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="a model is trained with each")
    options = parser.parse_args()
    for seed in options.seeds:
        contest = partial(Contest, "Mutagenicity", options.root, seed, 1, options.device)
        row = {
            "seed": seed,
            "led": led_by_nitro(contest()),
            "protected": contest(readout="sum").protected_bonds(),
        }
        print(row, flush=True)
        results.store("explain_picture", [row], ["seed"], options.device, options.out)


if __name__ == "__main__":
    main()
