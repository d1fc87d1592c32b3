"""Runs other tests again, on native code that was built with a sanitizer."""

import os
import subprocess
import sys

import pytest
from native_build import ROOT

VALID = "matches_reference or huge_graph or identical_rows or wider_than or many_nodes or (few_rows and grid)"


@pytest.mark.parametrize(
    ("sanitize", "runtime", "chosen"),
    [
        ("thread", "libtsan.so", f"host_threads and ({VALID})"),
        ("address,undefined", "libasan.so", f"not cuda and ({VALID} or test_bad_value or damaged_input)"),
    ],
    ids=["races", "memory"],
)
def test_sanitizers_find_nothing(sanitize, runtime, chosen):
    # Python has no C++ of its own, and the runtime must find libstdc++ to intercept exceptions.
    preload = [
        subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip()
        for name in (runtime, "libstdc++.so")
    ]
    environment = os.environ | {
        "ENGAGE_SANITIZE": sanitize,
        "LD_PRELOAD": " ".join(preload),
        "OMP_NUM_THREADS": "1",  # torch's own thread pool is not instrumented
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1",
        "UBSAN_OPTIONS": "halt_on_error=1",
    }
    modules = [
        "sam_scores",
        "guided_edge_mask",
        "guided_features",
        "guided_views",
        "select_edges",
        "knn",
        "info_nce",
        "errors",
        "reliability",
    ]
    files = [ROOT / f"tests/ops/test_{name}.py" for name in modules]
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", "-k", chosen, *files]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
