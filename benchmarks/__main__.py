"""Times every operator beside its peers, and writes results.json, results.md and results.png."""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks import inputs, measure, report
from benchmarks.cases import CASES, OURS, Case

FORMAT_VERSION = 1


def run_case(case: Case, device: torch.device, bandwidth: float) -> Iterator[report.Row]:
    calls = dict(case.calls)
    if device.type == "cuda":
        for name in case.replayable:
            if name in calls:
                calls[f"{name} replayed"] = measure.replayed(calls[name])
    peaks = {name: measure.peak_bytes(calls[name], device) for name in (OURS, "eager") if name in calls}
    for name, seconds in measure.seconds_per_call(calls, device, warm=peaks).items():
        yield {
            "contender": name,
            "seconds": seconds,
            "peak_bytes": peaks.get(name),
            "bandwidth_share": case.bytes_moved and case.bytes_moved / seconds / bandwidth,
            "recall": case.recalls.get(name),
        }


def main(argv: list[str] | None = None) -> None:
    synthetic = [*inputs.SIZES, *inputs.BATCHES, *inputs.HARD]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", type=torch.device, default=measure.DEFAULT_DEVICE)
    parser.add_argument("--ops", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--inputs", nargs="+", choices=[*synthetic, *inputs.REAL, *inputs.UNTUNED])
    parser.add_argument("--untuned", action="store_true", help="unusual inputs, without the compiled peers")
    parser.add_argument("--root", type=Path, default=os.environ.get("ENGAGE_DATA"), help="PyG's data folder")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    args = parser.parse_args(argv)
    usual = [*synthetic, *(inputs.REAL if args.root else ())]
    names = args.inputs or (list(inputs.UNTUNED) if args.untuned else usual)
    if args.root is None and set(names) & set(inputs.REAL):
        parser.error("real graphs need --root or ENGAGE_DATA")
    if args.device.index is not None:
        torch.cuda.set_device(args.device)

    bandwidth = measure.copy_bandwidth(args.device)
    machine = f"{measure.describe(args.device)}; copy bandwidth {bandwidth / 1e9:.0f} GB/s"
    print(machine)
    rows: list[report.Row] = []
    args.out.mkdir(parents=True, exist_ok=True)
    for name in names:
        torch.compiler.reset()  # or the compiled peers would hit the limit on recompilation
        graph = inputs.load(name, args.root, args.device)
        for op in args.ops:
            if (op == "knn" or name not in inputs.HARD) and (case := CASES[op](graph)):
                if args.untuned:
                    case.calls = {who: call for who, call in case.calls.items() if "compile" not in who}
                new = [{"op": op, "input": name, **row} for row in run_case(case, args.device, bandwidth)]
                times = ", ".join(f"{row['contender']} {row['seconds'] * 1e3:.3f}" for row in new)
                print(f"{name} {op} (ms): {times}", flush=True)
                rows += new
        results = {"format_version": FORMAT_VERSION, "machine": machine, "rows": rows}
        (args.out / "results.json").write_text(json.dumps(results, indent=1))

    tables = report.tables(rows)
    (args.out / "results.md").write_text(f"{machine}\n\n{tables}")
    report.plot(rows, machine, args.out / "results.png")
    print(f"\n{tables}\nWritten to {args.out}")


if __name__ == "__main__":
    main()
