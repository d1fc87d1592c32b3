"""Every derivative is right or raises: in reverse and forward mode, of higher order, and under torch.func."""

import pytest
import torch
from helpers import random_edges
from torch import func
from torch.autograd import forward_ad, functional

import engage_ops
from engage_ops import reference

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")


def in_forward_mode(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def penalty_gradient(function, x):
    (gradient,) = torch.autograd.grad(function(x.requires_grad_()), x, create_graph=True)
    return torch.autograd.grad(gradient.square().sum() + x.sum(), x)


def through_an_inner_transform(function, x):
    """The inner transform differentiates something else, and hides the outer one from the operator."""
    return func.grad(lambda x: func.grad(lambda weight: weight * function(x))(x.new_ones(())))(x)


def backward_of_a_map(function, x):
    return torch.autograd.grad(func.vmap(function)(torch.stack([x.requires_grad_(), x.cos()])).sum(), x)


FIRST_ORDER = {
    "grad": lambda function, x: func.grad(function)(x),
    "vjp": lambda function, x: func.vjp(function, x)[1](x.new_tensor(3)),
    "jacrev": lambda function, x: func.jacrev(function)(x),
    "grad of each": lambda function, x: func.vmap(func.grad(function))(torch.stack([x, x.cos()])),
    "batched upstream": lambda function, x: functional.jacobian(function, x, vectorize=True),
    "outer grad": through_an_inner_transform,
    "backward of vmap": backward_of_a_map,
}
FORWARD = {
    "dual": in_forward_mode,
    "jvp": lambda function, x: func.jvp(function, (x,), (x.cos(),)),
    "jacfwd": lambda function, x: func.jacfwd(function)(x),
}
SECOND_ORDER = {
    "hvp": lambda function, x: functional.hvp(function, x, x.cos()),
    "vhp": lambda function, x: functional.vhp(function, x, x.cos()),
    "penalty": penalty_gradient,
    "hessian": lambda function, x: func.hessian(function)(x),
    "grad of grad": lambda function, x: func.grad(lambda x: func.grad(function)(x).square().sum())(x),
}
ALL = FIRST_ORDER | FORWARD | SECOND_ORDER


def assert_like_the_reference(derivative, function, device):
    x = torch.randn(6, 3, dtype=torch.float64, device=device)
    actual, expected = (derivative(lambda x, m=m: function(m, x), x.clone()) for m in (engage_ops, reference))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("name", ["guided_features", "guided_views"])
def test_masked_features_have_every_derivative(device, name, kind):
    z, edges = torch.rand(6, 2, device=device), random_edges(6, 9, device)
    neighbors, seed = engage_ops.knn(z, 2), torch.tensor([1], device=device)

    def function(module, x):
        if name == "guided_features":
            first, second = module.guided_features(z[:, 0], x, seed=seed)
        else:
            first, second = module.guided_views(z, neighbors, x, edges, seed=seed)[2:4]
        return (first**3 + second.exp()).sum()

    assert_like_the_reference(ALL[kind], function, device)


def contrast(module, x):
    return module.info_nce(x, x.sin(), 0.3)


def learned_contrast(module, x):
    return module.info_nce(x, x.sin(), x[0, 0].sigmoid(), negatives="other")


@pytest.mark.parametrize("kind", FIRST_ORDER)
@pytest.mark.parametrize("function", [contrast, learned_contrast])
def test_the_loss_has_its_first_derivative(device, function, kind):
    assert_like_the_reference(FIRST_ORDER[kind], function, device)


@pytest.mark.parametrize("kind", FORWARD | SECOND_ORDER)
@pytest.mark.parametrize("function", [contrast, learned_contrast])
def test_the_loss_refuses_other_derivatives(device, function, kind):
    x = torch.randn(6, 3, device=device)
    with pytest.raises(NotImplementedError, match="first derivative in reverse mode only"):
        ALL[kind](lambda x: function(engage_ops, x), x)
