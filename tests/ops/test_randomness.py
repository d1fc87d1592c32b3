"""Rates, independence and where the seed comes from. Every bound is five standard errors."""

import os
from unittest.mock import Mock

import pytest
import torch
from helpers import INF, assert_same, offsets, random_edges, run_python
from torch.utils.flop_counter import FlopCounterMode

import engage_ops
from engage_ops.ops import native
from engage_ops.ops.seeds import seed_arguments

DRAWS = 200_000


def path_edges(device):
    """Distinct pairs, whose counters differ as little as possible."""
    nodes = torch.arange(DRAWS + 1, device=device)
    return torch.stack([nodes[:-1], nodes[1:]])


def draw(kind, probability, seed, device):
    scores = torch.full((DRAWS + 1,), probability, device=device)
    if kind == "features":
        return [mask.flatten() for mask in engage_ops.guided_feature_mask(scores[:2000], 100, INF, seed=seed)]
    return engage_ops.guided_edge_mask(scores, path_edges(device), INF, undirected=kind == "pairs", seed=seed)


def assert_uncorrelated(a, b):
    assert abs(torch.corrcoef(torch.stack([a, b]).double())[0, 1]) < 5 / len(a) ** 0.5


KINDS = ["pairs", "columns", "features"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("probability", [0.0, 0.001, 0.25, 0.9, 1.0])
def test_view_one_keeps_at_the_score_and_view_two_is_its_complement(device, kind, probability):
    mask1, mask2 = draw(kind, probability, 1, device)
    assert abs(mask1.double().mean() - probability) <= 5 * (probability * (1 - probability) / DRAWS) ** 0.5
    assert_same(mask2, ~mask1)


@pytest.mark.parametrize("kind", KINDS)
def test_draws_are_independent_across_positions_and_seeds(device, kind):
    mask = draw(kind, 0.5, 0, device)[0]
    for lag in (1, 2, 3, 4, 32, 100, 1024):
        assert_uncorrelated(mask[lag:], mask[:-lag])
    for seed in (1, 2**32, -(2**63)):
        assert_uncorrelated(mask, draw(kind, 0.5, seed, device)[0])
    # Each run of eight draws is a uniform byte: chi-squared with 255 degrees of freedom.
    counts = (mask.view(-1, 8).cpu() * 2 ** torch.arange(8)).sum(dim=1).bincount(minlength=256)
    expected = DRAWS / 8 / 256
    assert abs(((counts - expected) ** 2 / expected).sum() - 255) < 5 * 510**0.5


def test_edge_and_feature_draws_of_one_seed_are_independent(device):
    pairs, columns, features = (draw(kind, 0.5, 3, device)[0] for kind in KINDS)
    for edges in (pairs, columns):
        assert_uncorrelated(edges, features)
        assert_uncorrelated(edges[: DRAWS // 4], features[::4])  # these share their counters' low words


@pytest.mark.parametrize("module", [engage_ops, engage_ops.reference])
def test_sources_of_the_seed(device, module):
    scores, edges = torch.rand(100, device=device), random_edges(100, 500, device)

    def mask(**options):
        return module.guided_edge_mask(scores, edges, **options)[0]

    torch.manual_seed(1)
    first, second = mask(), mask()
    torch.manual_seed(1)
    assert first.equal(mask())
    assert not first.equal(second)

    state, generator = torch.get_rng_state(), torch.Generator(device)
    own = mask(generator=generator.manual_seed(2))
    assert not own.equal(mask(generator=generator))
    assert own.equal(mask(generator=generator.manual_seed(2)))
    assert mask(seed=9).equal(mask(seed=torch.tensor(9, device=device)))
    assert mask(seed=2**64 - 1).equal(mask(seed=-1))
    assert torch.get_rng_state().equal(state)


def test_a_seed_from_a_generators_state(backend):
    scores, edges = torch.rand(100, device=backend), random_edges(100, 500, backend)

    def masks(key, offset):
        return native.kernels._guided_edge_mask(scores, edges, 0.0, None, True, None, key, offset)

    # Philox4x32-10 of zeros begins with these two words, by Random123's kat_vectors.
    assert_same(masks(0, 0), engage_ops.guided_edge_mask(scores, edges, seed=0x6627E8D5E169C58D))
    firsts = [masks(*state)[0] for state in [(0, 0), (0, 4), (0, 2**34), (1, 0), (-(2**63), 0)]]
    assert len(torch.stack(firsts).unique(dim=0)) == 5


def test_a_plain_cuda_call_moves_the_generator_and_launches_no_draw(monkeypatch):
    generator = Mock(**{"get_offset.return_value": 8, "initial_seed.return_value": 2**64 - 1})
    monkeypatch.setattr(torch.cuda, "default_generators", (None, generator))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 1)
    assert seed_arguments(None, None, torch.ones(1)) == (None, -1, 8)
    generator.set_offset.assert_called_once_with(12)

    with FlopCounterMode(display=False):  # any mode may be recording
        assert len(seed_arguments(None, None, torch.ones(1))) == 1
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    assert len(seed_arguments(None, None, torch.ones(1))) == 1


def test_a_mask_draws_its_seed_as_randint_does(device):
    scores, edges = torch.rand(100, device=device), random_edges(100, 500, device)
    torch.manual_seed(5)
    masks = [engage_ops.guided_edge_mask(scores, edges) for _ in range(3)]
    torch.manual_seed(5)
    seeds = [torch.randint(2**63 - 1, (1,), device=device) for _ in range(3)]
    assert_same(masks, [engage_ops.guided_edge_mask(scores, edges, seed=seed) for seed in seeds])


def test_results_do_not_depend_on_the_thread_count():
    ptr = offsets([5, 20000, 0, 900] * 2)
    z, x, edges = torch.randn(41810, 9), torch.randn(41810, 5), random_edges(41810, 90_001)

    def everything():
        neighbors = torch.arange(8).roll(1)[:, None]
        per_graph = engage_ops.guided_views(z, neighbors, x, edges, ptr=ptr, per_graph=True, seed=1)
        shared = engage_ops.guided_views(z, edges[:, :41810].T, x, edges, seed=1)
        return *per_graph, *shared, *engage_ops.select_edges(edges, *shared[:2]), engage_ops.knn(z[:3000], 4)

    before, expected = torch.get_num_threads(), everything()
    try:
        for threads in (1, 3, 7):
            torch.set_num_threads(threads)
            assert_same(everything(), expected)
    finally:
        torch.set_num_threads(before)


@pytest.mark.slow
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="x86 only")
@pytest.mark.parametrize(("capability", "library"), [("default", "_cpu_portable"), ("avx2", "_cpu_avx2")])
def test_each_instruction_set_passes_the_equivalence_tests(capability, library):
    if library == engage_ops.ops.native.CPU_LIBRARY:
        pytest.skip("this is the library under test already")
    result = run_python(
        f"""
        import sys, pytest, engage_ops
        assert engage_ops.ops.native.CPU_LIBRARY == {library!r}
        chosen = "(matches_reference or hard_embeddings or global_settings) and cpu"
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", chosen, {os.path.dirname(__file__)!r}]))
        """,
        env=os.environ | {"ATEN_CPU_CAPABILITY": capability},
    )
    assert result.returncode == 0, result.stdout + result.stderr
