"""The private operators behind the trainer's layers."""

import copy
from functools import partial

import pytest
import torch
from helpers import assert_same, offsets, random_edges
from torch import nn
from torch.testing import assert_close

from engage_ops.ops import batch_norm, dense, native
from engage_ops.ops.attention import attend
from engage_ops.ops.sparse import Pattern, SparseMatrix
from engage_ops.reference import layers as reference


def attention_matrix(edges, kept, nodes):
    diagonal = torch.ones(1, nodes, device=edges.device)
    return SparseMatrix(Pattern(edges[1], edges[0], (nodes, nodes)), kept.float(), diagonal)


@pytest.mark.sanitized
@pytest.mark.parametrize(("width", "heads", "spread"), [(4, 1, 1), (19, 2, 1), (32, 1, 300)])
@pytest.mark.parametrize("chosen", [None, [7, 2, 11]])
def test_attention_matches_reference(backend, width, heads, spread, chosen):
    with torch.device(backend):
        edges = random_edges(11, 150, backend)
        edges[1, 60:] = 2  # a hub; and node 11 is alone
        kept, direction = torch.rand(2, 150) < 0.7, torch.randn(2 * heads, 12, width)
        x = torch.randn(2 * heads, 12, width, requires_grad=True)
        terms = (spread * torch.randn(2 * heads, 12, 2)).requires_grad_()
        rows = chosen and torch.tensor(chosen)
    actual = attend(attention_matrix(edges, kept, 12), x, terms, 0.2, rows)
    planes = zip(x.double(), kept.repeat_interleave(heads, dim=0), terms.double(), strict=True)
    expected = torch.stack(
        [reference.attend(plane, edges[:, on], ends, 0.2) for plane, on, ends in planes]
    ).float()
    if chosen:
        expected, direction = expected[:, rows], direction[:, rows]
    assert_close(actual, expected, atol=2e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(out, (x, terms), direction) for out in (actual, expected)]
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_attention_refuses_a_second_derivative():
    x, terms = torch.randn(1, 3, 2, requires_grad=True), torch.randn(1, 3, 2)
    out = attend(attention_matrix(random_edges(3, 5), torch.ones(1, 5), 3), x, terms, 0.2)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(out.sum(), x, create_graph=True)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("sizes", "padding", "width", "training", "row_grads", "graph_grads"),
    [
        ([3, 0, 1, 9, 0], 0, 8, True, True, True),
        ([5, 2], 300, 5, True, False, True),
        ([2, 254, 530, 1], 7, 36, True, True, False),
        ([4, 6], 3, 140, False, True, True),
        ([1] * 40, 1, 33, True, True, True),
    ],
)
def test_batch_norm_matches_reference(backend, sizes, padding, width, training, row_grads, graph_grads):
    with torch.device(backend):
        ptr, rows = offsets(sizes, backend), sum(sizes)
        before = torch.randn(2, rows + padding, width, dtype=torch.float64).float().double().requires_grad_()
        norm = nn.BatchNorm1d(width).train(training)
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 2)
        grad, mean_grad = (
            torch.randn(before.shape) * row_grads,
            torch.randn(2, len(sizes), width) * graph_grads,
        )
    twin = copy.deepcopy(norm).double()
    views = [reference.relu_batch_norm(view, ptr, twin) for view in before]
    expected = [torch.stack(parts).float() for parts in zip(*views, strict=True)]
    gradients = torch.autograd.grad(expected, (before, twin.weight, twin.bias), (grad[:, :rows], mean_grad))

    x = before.detach().relu().float()
    x[:, rows:] = grad[:, rows:] = torch.nan
    with torch.no_grad():
        statistics, means = batch_norm.normalize(x, ptr, norm, None, pool=True)
        graph_grad = mean_grad / ptr.diff().clamp(min=1)[:, None] if graph_grads else None
        gated, sums, *of_norm = batch_norm.normalize_backward(
            x, ptr, statistics, None, grad if row_grads else None, graph_grad
        )
    assert_close([statistics.apply(x)[:, :rows], means], expected, atol=1e-4, rtol=1e-4)
    assert_close(norm.state_dict(), twin.float().state_dict())
    wanted = [part.float() for part in (gradients[0], gradients[0].sum((0, 1)), *gradients[1:])]
    assert_close([gated, sums, *of_norm], wanted, atol=5e-4, rtol=1e-4)


def test_a_column_far_from_zero_keeps_its_variance(backend):
    x, norm = 1000 + torch.randn(1, 600, 4, device=backend) / 10, nn.BatchNorm1d(4, momentum=1.0).to(backend)
    with torch.no_grad():
        batch_norm.normalize(x, offsets([600], backend), norm, None, pool=False)
    assert_close(norm.running_var, x[0].double().var(0).float())


@pytest.mark.sanitized
def test_relu_backward_and_plain_means(backend):
    ptr, (x, grad) = offsets([2, 0, 5], backend), torch.randn(2, 2, 9, 12, device=backend)
    means = torch.stack([x[:, :2].mean(1), 0 * x[:, 0], x[:, 2:7].mean(1)], dim=1)
    assert_close(batch_norm.graph_means(x, ptr), means)
    expected = grad * (x > 0) * (torch.arange(9, device=backend) < 7)[:, None]
    assert_close([batch_norm.relu_backward(x, ptr, grad), grad], [expected.sum((0, 1)), expected])


@pytest.mark.sanitized
@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
@pytest.mark.parametrize("layout", ["rows", "columns", "strided"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(0, 3, 2), (3, 0, 2), (3, 2, 0), (1, 1, 1), (50, 16, 32), (13, 300, 70), (25, 7, 300), (20, 4500, 96)],
)
def test_dense_product_matches_torch(backend, layout, rows, depth, columns):
    def matrix(*shape):
        if layout == "strided":
            return torch.randn(*shape, 2)[..., 1]
        return torch.randn(shape) if layout == "rows" else torch.randn(shape[::-1]).T

    a, b, bias = matrix(rows, depth), matrix(depth, columns), torch.randn(columns)
    exact, product = (a.double() @ b.double()).float(), native.kernels._dense_product.default
    assert_close(product(a, b, None, False), exact, atol=1e-3, rtol=1e-5)
    assert_close(product(a, b, bias, True), (exact + bias).relu(), atol=1e-3, rtol=1e-5)


def test_dense_product_keeps_nan_and_its_bits(request):
    product = native.kernels._dense_product.default
    assert product(torch.full((1, 1), torch.nan), torch.ones(1, 1), torch.ones(1), True).isnan()
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    a, results = torch.randn(9000, 70), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append([product(a.T, a, None, False), product(a, a[:70], None, False)])
    assert_same(*results)


@pytest.mark.parametrize("by_column", [False, True])
def test_linear_equals_torch(monkeypatch, by_column):
    monkeypatch.setattr(dense, "OWN_PRODUCT", True)
    weight = torch.randn(90, 128).T if by_column else torch.randn(128, 90)
    inputs = [tensor.requires_grad_() for tensor in (torch.randn(2, 400, 90), weight, torch.randn(128))]
    outputs = [linear(*inputs).tanh_() for linear in (dense.linear, nn.functional.linear)]
    assert_close(*outputs, atol=1e-4, rtol=1e-4)
    assert_close(*(torch.autograd.grad(out.sum(), inputs) for out in outputs), atol=2e-3, rtol=1e-3)


def kernel_samples(device):
    with torch.device(device):
        x, ptr, small = torch.rand(2, 9, 4), offsets([2, 5], device), torch.rand(2, 2, 4)
        matrix = attention_matrix(random_edges(9, 20, device), torch.ones(2, 20), 9)
        terms, vector, totals = torch.rand(2, 9, 2), torch.ones(4), torch.rand(2, 9).double()
        edges, batches = matrix.operands(), torch.tensor(0)
    return {
        "_aggregate": (x, *edges, matrix.diagonal, None, ptr, False, small),
        "_attention_sums": (terms, *edges, None, 0.2),
        "_attend": (x, *edges, matrix.diagonal, ptr, False, terms, terms[..., 0], 0.2, False, True),
        "_moments": (x, ptr, None, None),
        "_batch_norm": (totals, vector, vector, vector.clone(), vector.clone(), batches, 0.1, 1e-5),
        "_batch_norm_gradient": (totals, small, small, False),
        "_gate": (x, ptr, x.clone(), True, small, None),
        "_readout": (torch.ops.engage._moments(x, ptr, None, None)[0], ptr, 9, small),
        "_dense_product": (x[0].cpu(), x[1].T.cpu(), None, False),
    }


@pytest.mark.parametrize("name", kernel_samples("cpu"))
def test_opcheck(device, name):
    results = torch.library.opcheck(getattr(torch.ops.engage, name).default, kernel_samples(device)[name])
    assert set(results.values()) == {"SUCCESS"}
