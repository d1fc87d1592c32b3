"""Versioned files, written so that a killed process leaves either the old file or the new one."""

import glob
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import torch
from filelock import FileLock, Timeout


class Format(NamedTuple):
    name: str
    version: int
    entries: dict[str, type]  # what every version has


# Raise a version only when an older release would misread the file, and keep reading every earlier one.
CHECKPOINT = Format(
    "engage-checkpoint",
    2,
    {
        "settings": dict,
        "seed": int,
        "history": list,
        "encoder": dict,
        "objective": dict,
        "optimizer": dict,
    },
)
RESULTS = Format("engage-results", 2, {"dataset": str, "settings": dict, "runs": list})
SETTINGS = Format("engage-settings", 1, {"settings": dict})


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuses at once if another run writes this file or folder, or if it cannot be written."""
    lock = FileLock(path / ".lock" if path.is_dir() else path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(f"another run is writing to {path}; wait for it, or write elsewhere") from None
    try:
        folder = Path(lock.lock_file).parent
        TemporaryFile(dir=folder).close()  # the lock file of a killed run opens in a read-only folder too
        if folder != path:
            for partial in folder.glob(f".{glob.escape(path.name)}.*.partial"):  # left by a killed run
                partial.unlink()
        yield
    finally:
        Path(lock.lock_file).unlink(missing_ok=True)  # filelock notices if it locks a file that is gone
        lock.release()


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    with atomic_file(path) as file:
        save_tensors(_stamped(CHECKPOINT, content), file)


def save_tensors(content: Any, file: IO[bytes]) -> None:
    try:
        torch.save(content, file)
    except RuntimeError as error:  # torch hides a full disk behind an error of its own
        raise OSError(f"writing the checkpoint failed: {error.__context__ or error}") from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            # torch.load ignores the checksums. They are all 0 if torch.save was told to skip them.
            archive = zipfile.ZipFile(file)
            if any(entry.CRC for entry in archive.infolist()) and archive.testzip():
                raise zipfile.BadZipFile
            file.seek(0)
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # damaged bytes can make the two readers raise almost anything
            raise ValueError(f"{path} is damaged, or is not an {CHECKPOINT.name} file") from error
    return _checked(CHECKPOINT, content, path)


def write_results(path: Path, content: dict[str, Any], format: Format = RESULTS) -> None:
    # JSON has no infinity, which is a valid lambda.
    settings = {k: str(v) if v in (math.inf, -math.inf) else v for k, v in content["settings"].items()}
    text = json.dumps(_stamped(format, content | {"settings": settings}), indent=1, allow_nan=False)
    with atomic_file(path) as file:
        file.write(f"{text}\n".encode())


def read_results(path: Path) -> dict[str, Any]:
    content = _checked(RESULTS, _read_json(path), path)
    return content | {"settings": _with_infinities(content["settings"])}


def read_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Keywords for `Trainer`, from what `engage tune` wrote, a run's results, or a plain JSON object."""
    content = _read_json(Path(path))
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold a JSON object of settings")
    if "format" in content:
        format = RESULTS if content["format"] == RESULTS.name else SETTINGS
        content = _checked(format, content, Path(path))["settings"]
    return _with_infinities(content)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _with_infinities(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: float(value) if value in ("inf", "-inf") else value for name, value in settings.items()}


def _stamped(format: Format, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": format.name, "format_version": format.version} | content


def _checked(format: Format, content: Any, path: Path) -> dict[str, Any]:
    name, version, entries = format
    if not isinstance(content, dict) or content.get("format") != name:
        raise ValueError(f"{path} is not an {name} file")
    if isinstance(content.get("format_version"), int) and content["format_version"] > version:
        raise ValueError(
            f"{path} has format version {content['format_version']}, and this release reads up to {version}; "
            "upgrade engage-ops"
        )
    for key, kind in ({"format_version": int} | entries).items():
        if not isinstance(content.get(key), kind):
            raise ValueError(f"{path} is damaged: it has no {kind.__name__} '{key}'")
    return content
