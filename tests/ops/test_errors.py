"""Bad input: the message names the argument, what was expected and what came."""

import pytest
import torch
from helpers import run_python
from native_build import ROOT

import engage_ops


def arguments(device):
    with torch.device(device):
        return {
            "z": torch.rand(3, 4),
            "z1": torch.rand(3, 4),
            "z2": torch.rand(3, 4),
            "x": torch.rand(3, 2),
            "scores": torch.rand(3),
            "neighbors": torch.tensor([[1], [2], [0]]),
            "edge_index": torch.tensor([[0, 1, 2], [1, 2, 0]]),
            "mask1": torch.ones(3, dtype=torch.bool),
            "mask2": torch.ones(3, dtype=torch.bool),
            "num_features": 2,
            "k": 1,
        }


def call(name, device, changes):
    op = getattr(torch.ops.engage, name).default
    values = arguments(device) | {
        key: torch.tensor(value, device=device) if isinstance(value, list) else value
        for key, value in changes.items()
    }
    return op(**{arg.name: values[arg.name] for arg in op._schema.arguments if arg.name in values})


NAN = float("nan")
BAD_FORMS = [
    ("sam_scores", {"z": [1.0, 2, 3]}, r"z must have shape \[nodes, width\].* got \[3\]"),
    ("sam_scores", {"z": [[1], [2], [3]]}, "z must have dtype float32.* got int64"),
    ("sam_scores", {"neighbors": [[0]]}, r"neighbors must have shape \[nodes, k\] = \[3, \*\], got \[1, 1\]"),
    ("sam_scores", {"ptr": [0, 1, 3]}, r"neighbors must have shape \[graphs, k\] = \[2, \*\], got \[3, 1\]"),
    ("sam_scores", {"ptr": [0.0, 3.0]}, "ptr must have dtype int64 or int32, got float32"),
    ("guided_edge_mask", {"scores": [[0.1]] * 3}, r"scores must have shape \[nodes\].* got \[3, 1\]"),
    (
        "guided_edge_mask",
        {"edge_index": [[0, 1]] * 3},
        r"edge_index must have shape \[2, edges\].* got \[3, 2\]",
    ),
    (
        "guided_edge_mask",
        {"edge_index": [[0.0], [1.0]]},
        "edge_index must have dtype int64 or int32, got float32",
    ),
    ("guided_edge_mask", {"lambda_e": NAN}, "lambda_e must be a number, got NaN"),
    ("guided_edge_mask", {"seed": [1, 2]}, "seed must have one element, got 2"),
    ("guided_edge_mask", {"seed": [1.0]}, "seed must have dtype int64, got float32"),
    ("guided_feature_mask", {"num_features": -1}, "num_features must not be negative, got -1"),
    ("guided_features", {"x": [[1.0]]}, r"x must have shape \[nodes, features\] = \[3, \*\], got \[1, 1\]"),
    ("guided_features", {"x": [[1j]] * 3}, "x must have dtype float32.* got Complex"),
    ("guided_views", {"per_graph": True}, "per_graph=True needs ptr"),
    ("select_edges", {"mask2": [True]}, r"mask2 must have shape \[edges\] = \[3\], got \[1\]"),
    ("select_edges", {"mask1": [1, 0, 1]}, "mask1 must have dtype bool, got int64"),
    ("knn", {"k": -1}, "k must not be negative, got -1"),
    ("knn", {"z": [1.0, 2.0]}, r"z must have shape \[rows, width\], got \[2\]"),
    ("knn", {"base": [[1.0]]}, r"base must have the width of z, 4, got \[1, 1\]"),
    ("knn", {"base": [[1] * 4]}, "base must have dtype float32.* got int64"),
    ("info_nce", {"z2": [[1.0]]}, r"z2 must have the shape of z1, \[3, 4\], got \[1, 1\]"),
    ("info_nce", {"z1": [[1]]}, "z1 must have dtype float32.* got int64"),
    ("info_nce", {"negatives": "all"}, "negatives must be 'both' or 'other', got 'all'"),
    ("info_nce", {"temperature": 0.0}, "temperature must be positive.* got 0.0"),
]

# The last entry is what only the CPU can add.
BAD_VALUES = [
    ("guided_edge_mask", {"edge_index": [[0], [3]]}, "edge_index must hold node", r"3 at \[1, 0\]"),
    ("guided_edge_mask", {"edge_index": [[-1], [0]]}, "edge_index must hold node", r"-1 at \[0, 0\]"),
    ("guided_edge_mask", {"scores": []}, "edge_index must hold node", r"outside \[0, 0\)"),
    ("guided_views", {"edge_index": [[0], [2**32]]}, "edge_index must hold node", "4294967296"),
    ("guided_edge_mask", {"scores": [0, 0, 0, 1.5]}, "scores must lie in", r"scores\[3\] = 1.5"),
    ("guided_edge_mask", {"scores": [0, NAN, 1], "ptr": [0, 3]}, "scores must lie in", r"scores\[1\] = nan"),
    ("guided_features", {"scores": [0, -0.5, 1]}, "scores must lie in", r"scores\[1\] = -0.5"),
    ("guided_edge_mask", {"ptr": [1, 3]}, "ptr must start at 0", r"ptr\[0\] = 1"),
    ("guided_features", {"ptr": [0, 9, 3]}, "ptr must start at 0", r"ptr\[2\] = 3"),
    ("sam_scores", {"ptr": [0, 1, 2, 4]}, "ptr must start at 0", r"ptr\[3\] = 4 with 3 nodes"),
    ("sam_scores", {"neighbors": [[0], [3], [0]]}, "neighbors must hold", r"3 at \[1, 0\]"),
    ("sam_scores", {"neighbors": [[1]], "ptr": [0, 3]}, "neighbors must hold", r"outside \[0, 1\)"),
    ("sam_scores", {"z": [[0], [NAN], [1]]}, "z must be finite", r"z\[1, 0\] = nan"),
    ("sam_scores", {"z": [[0], [1], [float("inf")]]}, "z must be finite", r"z\[2, 0\] = inf"),
    ("knn", {"z": [[0], [NAN], [1]]}, "z must be finite", r"z\[1, 0\] = nan"),
    ("knn", {"base": [[0, NAN, 0, 0]]}, "base and z must be finite", r"base\[0, 1\] = nan"),
]


@pytest.mark.parametrize(("name", "changes", "message"), BAD_FORMS)
def test_wrong_shape_or_dtype(device, name, changes, message):
    with pytest.raises(RuntimeError, match=message):
        call(name, device, changes)


@pytest.mark.sanitized
@pytest.mark.bad_values
@pytest.mark.parametrize("case", range(len(BAD_VALUES)))
def test_bad_value(backend, case):
    name, changes, rule, _ = BAD_VALUES[case]
    if backend == "cpu":
        with pytest.raises(RuntimeError, match=rule):
            call(name, backend, changes)
        return
    # A device-side assertion ends the process's use of the GPU.
    result = run_python(
        f"""
        import sys; sys.path[:0] = {[str(ROOT / "tests"), str(ROOT / "tests/ops")]}
        import torch, test_errors
        name, changes, *_ = test_errors.BAD_VALUES[{case}]
        test_errors.call(name, "cuda", changes)
        torch.cuda.synchronize()
        """
    )
    assert result.returncode != 0
    assert rule in result.stdout + result.stderr


@pytest.mark.parametrize(("name", "changes", "rule", "detail"), BAD_VALUES)
def test_the_cpu_says_where_the_bad_value_is(name, changes, rule, detail):
    with pytest.raises(RuntimeError, match=f"{rule}.*{detail}"):
        call(name, "cpu", changes)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_wrong_device():
    with pytest.raises(RuntimeError, match="edge_index must be on the device of scores, cuda:0, got cpu"):
        call("guided_edge_mask", "cuda", {"edge_index": torch.tensor([[0], [1]])})


def test_out_of_memory_keeps_its_type(device):
    with pytest.raises(torch.OutOfMemoryError, match=r"could not allocate \d+ MiB"):
        engage_ops.guided_feature_mask(torch.rand(1024, device=device), 2**50)


@pytest.mark.sanitized
def test_too_many_nodes_are_refused_before_any_work(device):
    scores = torch.zeros(1, device=device).expand(2**31)
    with pytest.raises(RuntimeError, match=r"scores must have fewer than 2\^31 rows"):
        engage_ops.guided_feature_mask(scores, 1)
