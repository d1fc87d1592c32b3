"""Checks and times this release on a GPU, in ten minutes on 16 cores, and writes one file of results.

It installs and downloads nothing. A part that fails or runs out of time is recorded, and the others go on.
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import measure, results
from benchmarks.results import ROOT, Row

# Each part's share of the time, in order of importance. The checks run at once, and so share theirs.
CHECKS, CHECKS_SHARE = ("tests", "memcheck", "racecheck"), 3.0
TIMINGS = {"step": 1.0, "fit": 1.3, "paper": 1.0, "operators": 2.2, "compiled": 1.5}
PARTS = (*CHECKS, *TIMINGS)
OUT_OF_TIME, SKIPPED = "ran out of time", "was skipped, for want of a GPU or of compute-sanitizer"

# Tests that compile C++ run on the host, so a GPU adds nothing to them.
ON_THE_DEVICE = "not (host_threads or test_core or test_install or test_sanitizers or test_benchmark)"
# Racecheck crashes inside cuBLAS, even on a bare torch.mm.
SANITIZED = {
    "memcheck": "sanitized and not bad_values",
    "racecheck": "sanitized and not bad_values and not library_product",
}
OPERATOR_INPUTS = (
    "computers-size arxiv-size cora-size 13752x128 tiny-graphs products-size duplicates collab-size"
    " 128x128 13752x64 4000x128"
)
ARGUMENTS = {
    "step": "benchmarks.step --peers eager --seconds 1",
    "fit": "benchmarks.fit --peers eager --seconds 1",
    "paper": "benchmarks.step --mode paper --peers eager --seconds 1",
    "operators": f"benchmarks --seconds 1 --inputs {OPERATOR_INPUTS}",
    "compiled": "benchmarks.step --seconds 1 --inputs Cora PROTEINS Photo NCI1",
}
# What --small adds. Later flags override earlier ones.
SMALL = {
    "tests": "tests/ops/test_select_edges.py",
    "step": "--inputs PTC_MR --first 4",
    "fit": "--inputs 100-graphs --first 8",
    "paper": "--inputs PROTEINS --first 8",
    "operators": "--inputs molecule --no-compile --ops guided_edge_mask knn",
    "compiled": "--inputs PROTEINS --first 8 --peers eager",
}


def command_of(part: str, options: argparse.Namespace, scratch: Path) -> list[str]:
    small = SMALL.get(part, "").split() if options.small else []
    if part in TIMINGS:
        where = ["--device", str(options.device), "--out", str(scratch)]
        return [sys.executable, "-m", *ARGUMENTS[part].split(), *small, *where]
    pytest = [sys.executable, "-m", "pytest", "-q", "-rfE", "-p", "no:cacheprovider"]
    if part == "tests":
        workers = min(10, len(os.sched_getaffinity(0)) - 4)
        if workers > 1 and find_spec("xdist") and not options.small:
            pytest += [f"-n{workers}", "--dist=worksteal"]
        return [*pytest, "-k", ON_THE_DEVICE, *small]
    sanitizer = ["compute-sanitizer", "--tool", part, "--error-exitcode", "1", "--kernel-name", "kns=engage"]
    return [*sanitizer, *pytest, "tests/ops", "-k", "cuda and not host_threads", "-m", SANITIZED[part]]


def run_at_once(parts: list[str], options: argparse.Namespace, scratch: Path, limit: float) -> list[Row]:
    deadline = time.monotonic() + limit
    with contextlib.ExitStack() as stack:
        processes = {part: stack.enter_context(started(part, options, scratch)) for part in parts}
        outcomes = {part: outcome_of(process, deadline) for part, process in processes.items()}
    return [row_of(part, outcome, options.logs / f"{part}.log") for part, outcome in outcomes.items()]


@contextlib.contextmanager
def started(part: str, options: argparse.Namespace, scratch: Path) -> Iterator[subprocess.Popen | None]:
    command, environment = command_of(part, options, scratch), dict(os.environ)
    if part in SANITIZED and (options.device.type != "cuda" or not shutil.which(command[0])):
        yield None
        return
    if options.root:
        environment["ENGAGE_DATA"] = str(options.root.resolve())
    if part in CHECKS:
        environment["OMP_NUM_THREADS"] = "1"
    if part in SANITIZED:
        environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"  # or an overrun could hide in a larger block
    with (options.logs / f"{part}.log").open("w") as log:
        print(f"{shlex.join(command)} > {log.name}", flush=True)
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its workers too
        process.wait()


def outcome_of(process: subprocess.Popen | None, deadline: float) -> str:
    if process is None:
        return SKIPPED
    try:
        return "failed" if process.wait(deadline - time.monotonic()) else "passed"
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGINT)  # pytest then says how far it came
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(3)
        return OUT_OF_TIME


def row_of(part: str, outcome: str, log: Path) -> Row:
    row = {"part": part, "outcome": outcome}
    output = "" if outcome == SKIPPED else log.read_text(errors="replace")
    if part in CHECKS and (totals := re.findall(r"^(\d+ \w+.*) in [\d.]+s", output, re.MULTILINE)):
        row |= {kind: int(n) for n, kind in re.findall(r"(\d+) (passed|failed|skipped|error)", totals[-1])}
        row["failures"] = re.findall(r"^(?:FAILED|ERROR) (\S+)", output, re.MULTILINE)
    if outcome == "failed":
        row["output"] = output.replace(sys.prefix, "PYTHON").replace(str(ROOT), ".")[-2000:]
    return row


def parse() -> argparse.Namespace:
    parser = results.parser("benchmarks.gpu_report", __doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--root", type=Path, default=os.environ.get("ENGAGE_DATA"), help="PyG's data folder")
    parser.add_argument("--minutes", type=float, default=10, help="for all the chosen parts")
    parser.add_argument("--logs", type=Path, default=Path("runs/gpu_report"), help="for each part's output")
    parser.add_argument(
        "--small", action="store_true", help="tries the command on tiny inputs, on any device"
    )
    parser.set_defaults(out=None)
    options = parser.parse_args()
    if not torch.cuda.is_available() and (options.device.type == "cuda" or not options.small):
        parser.error("torch finds no GPU; --small tries this command on the CPU")
    options.out = options.out or (options.logs if options.small else results.FOLDER)
    return options


def main() -> None:
    options = parse()
    options.logs.mkdir(parents=True, exist_ok=True)
    checks = [part for part in CHECKS if part in options.parts]
    stages = [(checks, CHECKS_SHARE)] if checks else []
    stages += [([part], share) for part, share in TIMINGS.items() if part in options.parts]
    deadline, rows = time.monotonic() + 60 * options.minutes, []
    for done, (parts, share) in enumerate(stages):
        # What a stage leaves of its time goes to the later ones.
        limit = (deadline - time.monotonic()) * share / sum(share for _, share in stages[done:])
        with TemporaryDirectory() as scratch:
            new = run_at_once(parts, options, Path(scratch), limit)
            runs = [run for file in results.Stored(Path(scratch)).files for run in file["runs"]]
        # Parts that were skipped must not pass for a check of this release.
        benchmark = (
            "checks" if parts == checks and any(row["outcome"] != SKIPPED for row in new) else "report"
        )
        runs.append(results.run_of(benchmark, new, ["part"]) | {"host": measure.processor()})
        path = results.store_runs("report", runs, options.device, options.out)
        print(*map(sentence, new), sep="\n", flush=True)
        rows += new
    print(f"\nWritten to {path}; `python -m benchmarks.manual` puts results/benchmarks into the manual.")
    # A benchmark that runs out of time keeps what it measured. A check must finish.
    unfinished = any(row["outcome"] == OUT_OF_TIME and row["part"] in CHECKS for row in rows)
    outcomes = {row["outcome"] for row in rows}
    sys.exit(unfinished or "failed" in outcomes or outcomes == {SKIPPED})


def sentence(row: Row) -> str:
    counts = [f"{row[kind]:,} {kind}" for kind in ("passed", "failed", "error", "skipped") if row.get(kind)]
    if row["part"] == "tests" and counts and row["outcome"] in ("passed", "failed"):
        return f"of the tests, {', '.join(counts)}"
    return f"{row['part']} {row['outcome']}" + (f" ({', '.join(counts)})" if counts else "")


def statement(stored: results.Stored) -> str:
    """Which release was last checked on a GPU, and how that went."""
    found = stored.newest("checks", "cuda")
    if found is None:
        return "**No release has been checked on a GPU.**"
    text = f"**The last release checked on a GPU is {found.release}** ({measure.label(found.machine)}): "
    text += "; ".join(map(sentence, found.rows)) + "."
    if found.release != results.__version__:
        text += f" What is new in {results.__version__} has not run on one."
    return text


if __name__ == "__main__":
    main()
