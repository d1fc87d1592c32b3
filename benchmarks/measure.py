"""Time, peak memory and the machine's description."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces each start and stop

Call = Callable[[], object]
DEFAULT_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def seconds(call: Call, device: torch.device, repeats: int = 1) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) / repeats


def seconds_per_call(
    calls: Mapping[str, Call],
    device: torch.device,
    rounds: int = 5,
    warm: Container[str] = (),
    enough: float = 3,
) -> dict[str, float]:
    """Median wall time of back-to-back calls. Contenders take turns, so that drift hits them alike.

    One whose samples add up to `enough` seconds stops early: a call that long varies little.
    """
    repeats, samples = {}, {}
    for name, call in calls.items():
        if name not in warm:
            call()  # compiles, and fills the allocator
        once = seconds(call, device)
        repeats[name], samples[name] = max(1, min(500, int(0.05 / once))), [once]
    for _ in range(rounds - 1):
        for name, call in calls.items():
            if sum(samples[name]) < enough:
                samples[name].append(seconds(call, device, repeats[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def peak_bytes(call: Call, device: torch.device) -> int:
    """The most that torch's allocator held during one call beyond what it held before, results included."""
    if device.type == "cuda":
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        call()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    held = peak = 0
    for event in sorted(profile.kineto_results.events(), key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak


def replayed(call: Call) -> Call:
    """The call as a CUDA graph."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            call()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


@contextmanager
def busy_core() -> Iterator[None]:
    """In a session of its own, as from another terminal: Linux shares the cores out by session."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
    with subprocess.Popen([sys.executable, "-c", spin], start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read plus written per second, by a copy far larger than any cache."""
    source = torch.rand(2**27, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / seconds_per_call({"copy": lambda: target.copy_(source)}, device)["copy"]


def describe(device: torch.device) -> str:
    return label(machine(device))


def label(machine: dict[str, Any]) -> str:
    threads = [f"{machine['threads']} thread{'s' * (machine['threads'] > 1)}"] if "threads" in machine else []
    return ", ".join([machine["hardware"], *threads, f"torch {machine['torch']}"])


def machine(device: torch.device) -> dict[str, Any]:
    """What two runs must share for their figures to stand in one table."""
    if device.type == "cuda":
        return {"device": "cuda", "hardware": torch.cuda.get_device_name(device), "torch": torch.__version__}
    return {
        "device": "cpu",
        "hardware": processor(),
        "threads": torch.get_num_threads(),
        "torch": torch.__version__,
    }


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    return f"{model} ({torch.backends.cpu.get_cpu_capability()})"
