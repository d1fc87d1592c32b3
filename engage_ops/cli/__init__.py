"""The `engage` command."""

import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from .arguments import make_parser

TRAIN_EXTRA = {
    "aiohttp",
    "joblib",
    "matplotlib",
    "numpy",
    "sklearn",
    "threadpoolctl",
    "torch_geometric",
    "tqdm",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    try:
        # PyG and scikit-learn take seconds to import, which help and a mistyped flag do not wait for.
        resolve_name(f"{__name__}.{arguments.run}")(arguments)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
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
