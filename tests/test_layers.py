"""Imports go one way."""

import ast
from importlib.util import resolve_name

import pytest
from helpers import run_python
from native_build import ROOT

# From the bottom. A module may import its own layer and those below; "" is the files directly in the package.
LAYERS = ["ops", "reference", "", "train", "explain", "paper", "cli"]
FILES = sorted((ROOT / "engage_ops").rglob("*.py"))


def layer(module):
    folder = [*module.split("."), ""][1]
    return LAYERS.index(folder if folder in LAYERS else "")


def imports(file):
    package = ".".join(file.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_no_module_imports_a_layer_above_its_own():
    upward = [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in FILES
        for name in imports(file)
        if name.partition(".")[0] == "engage_ops"
        and layer(name) > layer(".".join(file.relative_to(ROOT).parts))
    ]
    assert len(FILES) > 50 and not upward


def test_the_references_serve_only_tests_and_users():
    users = {file for file in FILES for name in imports(file) if name.startswith("engage_ops.reference")}
    assert {file for file in users if file.parent.name != "reference"} == {
        ROOT / "engage_ops" / "__init__.py"
    }


@pytest.mark.slow
def test_saved_models_and_explainers_load_without_the_trainer():
    pytest.importorskip("torch_geometric")
    result = run_python(
        """
        import sys
        from engage_ops.train import load_model
        assert not {"engage_ops.train.trainer", "engage_ops.train.step", "sklearn"} & set(sys.modules)
        from engage_ops.explain import SAMExplainer, SubgraphX, fidelity
        assert "engage_ops.train.trainer" not in sys.modules
        """
    )
    assert result.returncode == 0, result.stderr
