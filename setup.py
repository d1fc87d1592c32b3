"""Builds the native libraries through CMake and Ninja. Everything else is in pyproject.toml."""

import os
import platform
import shutil
import site
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NVCC = (
    os.environ.get("CUDACXX")
    or shutil.which("nvcc")
    or shutil.which("nvcc", path=f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin")
)
WITH_CUDA = os.environ.get("ENGAGE_CUDA", "1" if NVCC else "0") == "1"
LIBRARIES = [
    "_cpu_portable",
    *(["_cpu_avx2", "_cpu_avx512"] if platform.machine() == "x86_64" else []),
    *(["_cuda"] if WITH_CUDA else []),
]


def find_torch() -> Path | None:
    """The installed torch, if it has the stable ABI's headers.

    An isolated build hides site-packages. Looking there anyway saves it a download of gigabytes.
    """
    spec = PathFinder.find_spec("torch", [*sys.path, *site.getsitepackages(), site.getusersitepackages()])
    root = Path(spec.origin).parent if spec and spec.origin else None
    return root if root and (root / "include/torch/csrc/stable/c/shim.h").exists() else None


class CMakeBuild(build_ext):
    def build_extensions(self) -> None:
        settings = {"CMAKE_BUILD_TYPE": "Release", "TORCH_ROOT": find_torch(), "ENGAGE_CUDA": int(WITH_CUDA)}
        if WITH_CUDA:
            settings["CMAKE_CUDA_COMPILER"] = NVCC or "nvcc"
        # An isolated build brings its own Ninja, whose path from an earlier build is gone.
        settings["CMAKE_MAKE_PROGRAM"] = shutil.which("ninja")
        defines = [f"-D{name}={value}" for name, value in settings.items()]
        self.spawn(["cmake", "-S", "csrc", "-B", self.build_temp, "-G", "Ninja", *defines])
        self.spawn(["cmake", "--build", self.build_temp])
        for name in LIBRARIES:
            target = Path(self.get_ext_fullpath(f"engage_ops.{name}"))
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(self.build_temp, f"{name}.so"), target)


setup(
    setup_requires=[] if find_torch() else ["torch>=2.11"],
    ext_modules=[Extension(f"engage_ops.{name}", [], py_limited_api=True) for name in LIBRARIES],
    cmdclass={"build_ext": CMakeBuild},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
