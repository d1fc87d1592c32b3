"""Builds tests/native on first use."""

import fcntl
import functools
import os
import subprocess
import sys
from pathlib import Path

import pybind11
import torch

from engage_ops.ops import native

ROOT = Path(__file__).parent.parent
# Set by test_sanitizers.py for the test runs that it starts.
SANITIZE = os.environ.get("ENGAGE_SANITIZE", "")
# Finds cmake and ninja beside this Python, and runs them without a sanitizer's runtime.
TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "LD_PRELOAD": ""}


def build(target, sanitize=SANITIZE):
    folder = ROOT / "build" / f"tests-{sanitize or 'plain'}"
    settings = {
        "TORCH_ROOT": Path(torch.__file__).parent,
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
        "SANITIZE": sanitize,
        "CPU_FLAGS": {"_cpu_avx2": "-march=x86-64-v3", "_cpu_avx512": "-march=x86-64-v4"}.get(
            native.CPU_LIBRARY, ""
        ),
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # pytest's workers share the folder
        for arguments in (
            ["-S", ROOT / "tests/native", "-B", folder, "-G", "Ninja", *defines],
            ["--build", folder, "--target", target],
        ):
            subprocess.run(["cmake", *arguments], env=os.environ | TOOLS, check=True)
    return folder


@functools.cache
def kernels(target):
    """A test build's kernels as ops on CPU tensors. Their schemas last as long as the returned library."""
    library = torch.library.Library(f"engage_{target}", "DEF")
    native.declare_kernels(library)
    torch.ops.load_library(build(target) / f"{target}.so")
    return getattr(torch.ops, f"engage_{target}"), library
