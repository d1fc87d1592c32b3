"""The flags with which `engage explain` explains predictions."""

import argparse


def add_explainer_flags(explain: argparse.ArgumentParser) -> None:
    group = explain.add_argument_group(
        "predictions", "A linear probe is fitted on the data's labels or, if it has none, on the run's."
    )
    group.add_argument(
        "--explainer",
        type=str.lower,
        choices=("class-activation", "subgraphx"),
        help="draw what decides the probe's prediction, instead of the guide and the views",
    )
    group.add_argument(
        "--class",
        dest="chosen_class",
        metavar="NAME",
        help="the class to explain (default: the predicted one)",
    )
