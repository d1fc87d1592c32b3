"""Runs other tests again, on native code that was built with a sanitizer."""

import os
import subprocess
import sys

import pytest
from native_build import ROOT, build

CHOSEN = "host_threads and (matches_reference or bad_value or huge_graph or identical_rows or wider_than)"


@pytest.mark.parametrize(
    ("sanitize", "runtime"), [("thread", "libtsan.so"), ("address,undefined", "libasan.so")]
)
def test_no_race_and_no_access_out_of_bounds(sanitize, runtime):
    build("host_threads", sanitize)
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
    ]
    files = [ROOT / f"tests/test_{name}.py" for name in modules]
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", "-k", CHOSEN, *files]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
