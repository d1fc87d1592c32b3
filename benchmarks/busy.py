"""Times operators and the trainer on the CPU, alone and beside a process that keeps one core busy."""

import os
from contextlib import nullcontext
from pathlib import Path

import torch

from benchmarks import compare, datasets, fit, inputs, markdown, measure, results
from benchmarks.cases import CASES
from benchmarks.compare import COMPILED, EAGER, OURS

CPU = torch.device("cpu")
WHOLE_RUN = "fit"
CHOSEN = [
    ("guided_edge_mask", "cora-size"),
    ("guided_views", "computers-size"),
    ("knn", "128x128"),
    ("knn", "4000x128"),
    ("info_nce", "4000x128"),
    (WHOLE_RUN, "100-graphs"),
]


def contenders(op: str, name: str, root: Path | None) -> dict[str, measure.Call]:
    if op == WHOLE_RUN:
        return fit.contenders(datasets.load(name, root)[1], CPU, [EAGER])
    calls = CASES[op](inputs.load(name, root, CPU)).calls
    return {who: call for who, call in calls.items() if COMPILED not in who}


def main() -> None:
    parser = compare.parser("benchmarks.busy", __doc__)
    options, policy = parser.parse_args(), os.environ.get("OMP_WAIT_POLICY", "").lower() or "default"

    def run(chosen: tuple[str, str]) -> None:
        calls = contenders(*chosen, options.root)
        for busy in (False, True):
            with measure.busy_core() if busy else nullcontext():
                times = measure.seconds_per_call(calls, CPU, enough=options.seconds)
            case = {"op": chosen[0], "input": chosen[1], "policy": policy, "busy": busy}
            rows = [case | {"contender": who, "seconds": seconds} for who, seconds in times.items()]
            print(*case.values(), compare.summary(rows), flush=True)
            results.store("busy", rows, list(case), CPU, options.out)

    compare.for_each(CHOSEN, run, options.minutes)


def table(stored: results.Stored) -> str:
    found = stored.newest("busy")
    columns = {
        "alone": ("default", False),
        "beside a busy process": ("default", True),
        "the same, with passive waits": ("passive", True),
    }

    def cell(*wanted: object) -> str:
        rows = [r for r in found.rows if (r["op"], r["input"], r["policy"], r["busy"]) == wanted]
        case = {row["contender"]: row for row in rows}
        lead = min(compare.speed_ups(case).values())
        return f"{markdown.number(1e3 * case[OURS]['seconds'])} ({markdown.times(lead)})"

    rows = [[f"`{op}`", name, *(cell(op, name, *how) for how in columns.values())] for op, name in CHOSEN]
    caption = f"{found.caption}. Milliseconds, and the speed-up over the best peer under the same conditions:"
    return f"{caption}\n\n{markdown.table(['call', 'input', *columns], rows, labels=2)}"


if __name__ == "__main__":
    main()
