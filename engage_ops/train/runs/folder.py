"""The `--out` folder of `engage train`. It has one writer, and a run leaves it only for a whole new one."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch_geometric.data import Data

from ..distributed import barrier, first_rank_first, rank
from ..embedder import Diverged
from ..trainer import Trainer
from .checkpoint import CHECKPOINT_FILE, Checkpoint
from .record import REQUEST, RESULTS, Record, Run, stored_record
from .seeds import EMBEDDINGS, LATER_CHECKPOINTS, run_seeds
from .sources import Source
from .storage import sole_writer

# Subfolders for the run that will replace this one: while it trains, and while its files move in.
NEXT, WHOLE = ".next", ".next-whole"


def run_files(folder: Path) -> list[Path]:
    """The files in `folder` that hold the work of a run."""
    patterns = (RESULTS, EMBEDDINGS, CHECKPOINT_FILE, LATER_CHECKPOINTS.format("*"))
    return [path for pattern in patterns for path in folder.glob(pattern)]


def load_run(
    folder: str | os.PathLike[str], root: str | os.PathLike[str] | None = None, **arguments: Any
) -> Trainer:
    """The first seed's trainer from the `--out` folder of `engage train`, with its data read again.

    `root` holds a data set that has a name. By default all data is where it was during training.
    """
    record = stored_record(Path(folder)) or Record.read(Path(folder, RESULTS))[0]
    moved = {"root": root} if root is not None and record.source.dataset else {}
    return Trainer.load(
        Path(folder, CHECKPOINT_FILE), Source(record.source.options | moved).load()[0], **arguments
    )


class RunFolder:
    """Made by `open`. Under `torchrun` only the first process changes files."""

    def __init__(self, path: Path, resume: bool) -> None:
        self.path, self.resume = path, resume
        # An interrupted replacement is the last thing that was asked for.
        self.current = path / NEXT if resume and (path / NEXT / REQUEST).exists() else path

    @classmethod
    @contextmanager
    def open(cls, path: Path, resume: bool, overwrite: bool) -> Iterator["RunFolder"]:
        with ExitStack() as stack:
            if rank() == 0:
                if path.exists() and not path.is_dir():
                    raise NotADirectoryError(f"--out {path} is a file, not a folder")
                path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(sole_writer(path))
                _move_in(path)
                if run_files(path) and not (resume or overwrite):
                    raise FileExistsError(
                        f"{path} already holds a run; add --resume or --overwrite, or choose another --out"
                    )
            barrier()
            yield cls(path, resume)

    def earlier(self, source: Source | None) -> Record | None:
        """The run to be continued."""
        if not self.resume:
            return None
        record, checkpoint = stored_record(self.current), self.current / CHECKPOINT_FILE
        if record is None and source is not None and checkpoint.exists():  # version 1 wrote no request
            stored = Checkpoint.read(checkpoint)
            old = {"like_version_1": True} if stored.version == 1 and source.dataset else {}
            return Record(Source(source.options | old), stored.settings)
        return record

    def run(self, record: Record, data: Data, device: str | None) -> list[Run]:
        work = self._prepare(record, data)
        try:
            if rank() == 0:
                record.write(work / REQUEST, [])
            runs = run_seeds(record, data, device=device, results_file=work / RESULTS, model_folder=work)
        except Exception as error:
            hopeless = isinstance(error, Diverged) or not run_files(work)
            if hopeless and work != self.path and rank() == 0:
                shutil.rmtree(work)
            raise
        if rank() == 0:
            if work == self.path:
                (work / REQUEST).unlink()
            else:
                work.rename(self.path / WHOLE)
                _move_in(self.path)
        return runs

    def _prepare(self, record: Record, data: Data) -> Path:
        """Refuses a run that is not the stored one, and returns the folder in which to work."""
        current, extended = self.current, False
        earlier = self.earlier(record.source) if run_files(current) else None
        if earlier is not None:
            earlier.require_same(record, current, more_epochs=True)
            checkpoint = current / CHECKPOINT_FILE
            if not earlier.digests and checkpoint.exists() and not Checkpoint.read(checkpoint).is_of(data):
                raise ValueError(f"{current} belongs to another run: the data differs")
            extended = record.settings.epochs > earlier.settings.epochs
        replaces = extended or (not self.resume and bool(run_files(self.path)))
        barrier()  # every process has looked before any file changes
        work = self.path / NEXT if replaces else current
        with first_rank_first():
            if rank() == 0 and not self.resume and (self.path / NEXT).exists():
                shutil.rmtree(self.path / NEXT)
            if rank() == 0 and extended:  # the first seed goes on; the others have kept no weights
                work.mkdir(exist_ok=True)
                _remove(file for file in run_files(work) if file.name != CHECKPOINT_FILE or work != current)
                if work != current and (current / CHECKPOINT_FILE).exists():
                    shutil.copy(current / CHECKPOINT_FILE, work)
        return work


def _move_in(folder: Path) -> None:
    """Puts a whole new run in the place of the old one. If that is cut short, the next writer finishes it."""
    whole = folder / WHOLE
    if not whole.exists():
        return
    _remove([*folder.glob(LATER_CHECKPOINTS.format("*")), folder / REQUEST])
    for file in reversed(run_files(whole)):  # the results last
        file.replace(folder / file.name)
    shutil.rmtree(whole)


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
