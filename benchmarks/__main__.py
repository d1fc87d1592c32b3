"""Times every operator beside its peers."""

import functools
from collections.abc import Iterator

import torch

from benchmarks import compare, inputs, measure, results
from benchmarks.cases import CASES, VARIANTS, Case
from benchmarks.compare import COMPILED, EAGER, OURS, REPLAYED


def run_case(case: Case, device: torch.device, bandwidth: float, enough: float) -> Iterator[results.Row]:
    calls = dict(case.calls)
    if device.type == "cuda":
        calls |= {name + REPLAYED: measure.replayed(calls[name]) for name in case.replayable if name in calls}
    peaks = {name: measure.peak_bytes(calls[name], device) for name in (OURS, EAGER) if name in calls}
    times = measure.seconds_per_call(calls, device, warm=peaks, enough=enough)
    for name, seconds in times.items():
        row = {
            "contender": name,
            "seconds": seconds,
            "speed_up": seconds / times[OURS] if name == EAGER else None,
            "peak_bytes": peaks.get(name),
            "bandwidth_share": case.bytes_moved and case.bytes_moved / seconds / bandwidth,
            "recall": case.recalls.get(name),
        }
        yield {field: value for field, value in row.items() if value is not None}


def is_meant_for(name: str, op: str) -> bool:
    if name in inputs.HARD:
        return op == "knn"
    if op in VARIANTS:
        return name in ("cora-size", "13752x128")
    return name not in inputs.EMBEDDINGS or op in ("knn", "info_nce")


def main() -> None:
    synthetic = [*inputs.SIZES, *inputs.BATCHES, *inputs.HARD, *inputs.EMBEDDINGS]
    parser = compare.parser("benchmarks", __doc__)
    parser.add_argument("--ops", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--inputs", nargs="+", choices=[*synthetic, *inputs.REAL, *inputs.UNTUNED])
    parser.add_argument("--untuned", action="store_true", help="unusual inputs, without the compiled peers")
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled peers")
    options = parser.parse_args()
    device, usual = options.device, [*synthetic, *(inputs.REAL if options.root else ())]
    names = options.inputs or (list(inputs.UNTUNED) if options.untuned else usual)
    if options.root is None and set(names) & set(inputs.REAL):
        parser.error("real graphs need --root or ENGAGE_DATA")

    bandwidth = measure.copy_bandwidth(device)
    print(f"{measure.describe(device)}; copy bandwidth {bandwidth / 1e9:.0f} GB/s")

    @functools.lru_cache(maxsize=1)
    def load(name: str) -> inputs.Graph:
        torch.compiler.reset()  # or the compiled peers would hit the limit on recompilation
        return inputs.load(name, options.root, device)

    def run(chosen: tuple[str, str]) -> None:
        name, op = chosen
        if case := CASES[op](load(name)):
            if options.untuned or options.no_compile:
                case.calls = {who: call for who, call in case.calls.items() if COMPILED not in who}
            timed = run_case(case, device, bandwidth, options.seconds)
            rows = [{"op": op, "input": name, **row} for row in timed]
            print(f"{name} {op}: {compare.summary(rows)}", flush=True)
            benchmark = "untuned" if name in inputs.UNTUNED else "operators"
            results.store(benchmark, rows, ["op", "input"], device, options.out)

    pairs = [(name, op) for name in names for op in options.ops if is_meant_for(name, op)]
    compare.for_each(pairs, run, options.minutes)


if __name__ == "__main__":
    main()
