"""Runs other tests again, on native code that was built with a sanitizer."""

import os
import subprocess
import sys

import pytest
from native_build import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sanitize", "runtime", "marked", "backends"),
    [
        ("thread", "libtsan.so", "sanitized and not bad_values", "host_threads"),
        ("address,undefined", "libasan.so", "sanitized", "not cuda"),
    ],
    ids=["races", "memory"],
)
def test_sanitizers_find_nothing(sanitize, runtime, marked, backends):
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
    chosen = ["-m", marked, "-k", backends, ROOT / "tests/ops"]
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", *chosen]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
