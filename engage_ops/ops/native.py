"""Loads the compiled libraries and declares their kernels, the private ops ``engage::_NAME``.

A kernel is a pure function of its tensors, the seed included, and has no gradient.
"""

from importlib.util import find_spec
from typing import Any, NoReturn

import torch

if torch.__version__ < "2.11.0.dev":
    raise ImportError(
        f"engage_ops needs torch 2.11 or later, found {torch.__version__}. "
        "Upgrade it with: pip install --upgrade torch"
    )

# Without a seed, a mask takes the state of a CUDA generator.
_SEED_OR_STATE = "Tensor? seed, int key=0, int offset=0"
SCHEMAS = {
    "_mean_pool": "(Tensor z, Tensor ptr) -> Tensor",
    "_sam_scores": "(Tensor z, Tensor neighbors, Tensor? ptr) -> Tensor",
    "_guided_edge_mask": (
        f"(Tensor scores, Tensor edge_index, float lambda_e, Tensor? ptr, bool undirected, {_SEED_OR_STATE})"
        " -> (Tensor, Tensor)"
    ),
    "_guided_feature_mask": (
        f"(Tensor scores, SymInt num_features, float lambda_f, Tensor? ptr, {_SEED_OR_STATE})"
        " -> (Tensor, Tensor)"
    ),
    "_guided_features": (
        "(Tensor scores, Tensor x, Tensor? second, float lambda_f, Tensor? ptr, Tensor seed)"
        " -> (Tensor, Tensor)"
    ),
    "_guided_views": (
        "(Tensor z, Tensor neighbors, Tensor x, Tensor edge_index, float lambda_e, float lambda_f,"
        " Tensor? ptr, bool per_graph, bool undirected, Tensor seed)"
        " -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
    ),
    "_feature_draws": "(Tensor positions, Tensor probabilities, Tensor seed) -> Tensor",
    "_select_edges": "(Tensor edge_index, Tensor mask1, Tensor mask2) -> (Tensor, Tensor)",
    "_aggregate": (
        "(Tensor x, Tensor offsets, Tensor columns, Tensor? values, Tensor? diagonal, Tensor? scale,"
        " Tensor? rows, bool windowed, Tensor? affine) -> Tensor"
    ),
    "_attention_sums": (
        "(Tensor terms, Tensor offsets, Tensor columns, Tensor? values, Tensor? rows, float negative_slope)"
        " -> Tensor"
    ),
    "_attend": (
        "(Tensor x, Tensor offsets, Tensor columns, Tensor? values, Tensor diagonal, Tensor? rows,"
        " bool windowed, Tensor terms, Tensor log_sums, float negative_slope, bool transposed, bool sloped)"
        " -> Tensor"
    ),
    "_moments": "(Tensor x, Tensor ptr, Tensor? grad, Tensor? graph_grad) -> (Tensor, Tensor)",
    "_batch_norm": (
        "(Tensor totals, Tensor weight, Tensor bias, Tensor(a!) running_mean, Tensor(b!) running_var,"
        " Tensor(c!) batches, float momentum, float eps) -> (Tensor, Tensor)"
    ),
    "_batch_norm_gradient": (
        "(Tensor totals, Tensor affine, Tensor moments, bool frozen) -> (Tensor, Tensor, Tensor)"
    ),
    "_gate": (
        "(Tensor x, Tensor ptr, Tensor(a!) grad, bool read_grad, Tensor? graph_grad, Tensor? gates) -> Tensor"
    ),
    "_readout": "(Tensor sums, Tensor ptr, SymInt rows, Tensor? affine) -> Tensor",
    "_dense_product": "(Tensor a, Tensor b, Tensor? bias, bool relu) -> Tensor",
    "_knn_direct": "(Tensor z, Tensor? base, int k) -> Tensor",
    "_knn_setup": (
        "(Tensor z, Tensor? base, int k, int block, int operand_width, ScalarType operand_type)"
        " -> (Tensor, Tensor, Tensor, Tensor)"
    ),
    "_knn_tile": (
        "(Tensor z, Tensor? base, Tensor cosines, int row_begin, int column_begin, float cosine_error,"
        " Tensor bounds, Tensor(a!) distances, Tensor(b!) neighbors) -> ()"
    ),
    "_knn_refine": (
        "(Tensor z, Tensor? base, Tensor operand, Tensor minima, int block, int row_begin, int rows,"
        " int column_begin, int columns, float cosine_error, Tensor bounds, Tensor(a!) distances,"
        " Tensor(b!) neighbors) -> ()"
    ),
    "_fixed_product": "(Tensor a, Tensor b, Tensor(a!) out) -> ()",
    "_info_nce_prepare": (
        "(Tensor z1, Tensor z2, float temperature, Tensor? learned, float precise_below, int half,"
        " int sum_width, int value_width, int slot_count) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
    ),
    "_info_nce_sums": (
        "(Tensor(a!) cosines, int row_begin, int column_begin, int pairs, Tensor(b!) per_point,"
        " Tensor summary) -> ()"
    ),
    "_info_nce_margins": (
        "(Tensor(a!) per_point, Tensor(b!) summary, Tensor slots, int pairs, int anchors, int sum_width)"
        " -> (Tensor, Tensor)"
    ),
    "_info_nce_gradient": (
        "(Tensor unit, Tensor per_point, Tensor summary, Tensor sums, Tensor upstream, SymInt pairs,"
        " SymInt anchors, ScalarType stored, bool with_temperature) -> (Tensor, Tensor, Tensor)"
    ),
    "_info_nce_weights": (
        "(Tensor(a!) cosines, int row_begin, int column_begin, int pairs, Tensor per_point,"
        " Tensor summary) -> ()"
    ),
}


def declare_kernels(library: torch.library.Library) -> None:
    for name, schema in SCHEMAS.items():
        library.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])
        library.impl(name, torch.library.fallthrough_kernel, "Autograd")


def _load(name: str) -> bool:
    spec = find_spec(f"engage_ops.{name}")
    if spec is not None:
        torch.ops.load_library(spec.origin)
    return spec is not None


def _refuse_cuda(*_: Any) -> NoReturn:
    raise RuntimeError(
        "engage_ops was built without nvcc, so it cannot take CUDA tensors. Install the CUDA toolkit, put "
        "nvcc on PATH and install engage-ops again with pip's --force-reinstall --no-deps --no-cache-dir; "
        "or move the tensors to the CPU."
    )


library = torch.library.Library("engage", "DEF")
declare_kernels(library)
kernels = torch.ops.engage

# Torch has already probed the processor, and honours ATEN_CPU_CAPABILITY.
CPU_LIBRARY = {"AVX512": "_cpu_avx512", "AVX2": "_cpu_avx2"}.get(
    torch.backends.cpu.get_cpu_capability(), "_cpu_portable"
)
if not _load(CPU_LIBRARY):
    raise ImportError(
        "engage_ops was imported from a source folder that has not been built. Run 'pip install -e .' "
        "there, or start Python in another folder to use the installed package."
    )
if not (torch.version.cuda and _load("_cuda")):
    for _name in SCHEMAS:
        library.impl(_name, _refuse_cuda, "CUDA")
