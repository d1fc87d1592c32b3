"""How long each explainer takes for a graph, on the first model of `benchmarks.explain`."""

from functools import partial
from pathlib import Path

from torch_geometric.explain import GNNExplainer

from benchmarks import explain_data, measure, results
from benchmarks.explain import AT_ONCE, BATCHED_PEER, DATASETS, ONE_BY_ONE, Contest


def main() -> None:
    parser = results.parser("benchmarks.explain_speed", __doc__)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=list(DATASETS))
    parser.add_argument("--root", type=Path, default=explain_data.ROOT)
    parser.add_argument("--graphs", type=int, default=20, help="for the explainers that are slow")
    options = parser.parse_args()
    for dataset in options.datasets:
        contest = Contest(dataset, options.root, 0, options.graphs, options.device)
        calls = {name: partial(contest.explain, make, contest.everything) for name, make in AT_ONCE.items()}
        whole = measure.seconds_per_call(calls, options.device)
        seconds = {name: time / contest.everything.num_graphs for name, time in whole.items()}
        slow = [(name, make, contest.singles) for name, make in ONE_BY_ONE.items()]
        for name, make, batches in [*slow, (BATCHED_PEER, GNNExplainer, [contest.chosen])]:
            times = [
                measure.seconds(partial(contest.explain, make, each), options.device) for each in batches
            ]
            seconds[name] = sum(times) / len(contest.ids)
        print(dataset, seconds)
        rows = [{"input": dataset, "explainer": name, "seconds": time} for name, time in seconds.items()]
        results.store("explain_speed", rows, ["input"], options.device, options.out)


if __name__ == "__main__":
    main()
