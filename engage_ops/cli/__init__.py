"""The `engage` command."""

import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from .arguments import make_parser

TRAIN_EXTRA = {
    "aiohttp",
    "filelock",
    "joblib",
    "matplotlib",
    "numpy",
    "optuna",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
    "threadpoolctl",
    "torch_geometric",
    "tqdm",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    try:
        # PyG and scikit-learn take seconds to import, which help and a mistyped flag do not wait for.
        command = resolve_name(f"{__name__}.{arguments.run}")
        with warnings.catch_warnings():
            warnings.showwarning = _show_note
            command(arguments)
    except ImportError as error:
        package = (error.name or "").partition(".")[0]
        if "pip install" in str(error):  # it names its own extra
            print(f"engage: {error}", file=sys.stderr)
            return 1
        if package not in TRAIN_EXTRA:
            raise
        print(f"engage: {package} is missing; run: pip install 'engage-ops[train]'", file=sys.stderr)
        return 1
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"engage: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("engage: interrupted", file=sys.stderr)
        return 130
    return 0


def _show_note(message: Warning | str, *_: object, **__: object) -> None:
    """Without the line of our source that Python would add."""
    print(f"engage: note: {message}", file=sys.stderr)
