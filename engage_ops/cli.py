"""The `engage` command."""

import sys
from collections.abc import Sequence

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
    try:
        from .explain import commands as explain_commands
        from .train import commands
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA:
            raise
        print(f"engage: {error.name} is missing; run: pip install 'engage-ops[train]'", file=sys.stderr)
        return 1

    parser = commands.Parser(prog="engage", description="Graph contrastive learning with guided views.")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_commands(subcommands)
    explain_commands.add_commands(subcommands)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"engage: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("engage: interrupted", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
