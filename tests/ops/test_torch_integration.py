"""Each op under torch's machinery: opcheck, compile, autocast, checkpointing and CUDA graphs."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import assert_same, offsets, random_edges
from torch.utils.checkpoint import checkpoint

import engage_ops

ops = torch.ops.engage
NAMES = engage_ops.reference.__all__.copy()
NAMES.remove("rescale")
RANDOM = [name for name in NAMES if name.startswith("guided")]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def sample(name, device, nodes=20, batched=False):
    """Positional and keyword arguments; random ops get no seed."""
    with torch.device(device):
        z, x = (torch.randn(nodes, nodes // 4, requires_grad=True) for _ in range(2))
        scores, edges = torch.rand(nodes), random_edges(nodes, 9 * nodes, device)
        weights = torch.rand(9 * nodes, requires_grad=True)
        rows = 3 if batched else nodes
        neighbors = torch.randint(rows, (rows, 2))
    args = {
        "sam_scores": (z, neighbors),
        "guided_edge_mask": (scores, edges, 0.5),
        "guided_feature_mask": (scores, nodes // 2, 0.5),
        "guided_features": (scores, x, 0.5),
        "guided_views": (z, neighbors, x, edges, 0.5, 0.5),
        "select_edges": (edges, edges[0] > 5, edges[1] > 9),
        "aggregate": (z, list(engage_ops.adjacency(edges, nodes)), edges[0] > 5, weights),
        "knn": (z, 3),
        "info_nce": (z, x, 0.3),
    }[name]
    if name == "aggregate":
        return args, {"norm": "gcn" if batched else "sum"}
    takes_ptr = name in RANDOM or name == "sam_scores"
    return args, {"ptr": offsets([5, 0, nodes - 5], device)} if batched and takes_ptr else {}


def with_seed(name, kwargs, device):
    return kwargs | {"seed": torch.tensor([3], device=device)} if name in RANDOM else kwargs


def with_gradients(outputs, args):
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    losses = [output.square().sum() for output in outputs if output.requires_grad]
    inputs = [arg for arg in args if getattr(arg, "requires_grad", False)]
    return outputs + list(torch.autograd.grad(sum(losses), inputs, materialize_grads=True) if losses else [])


@pytest.mark.parametrize("name", NAMES)
def test_function_reference_and_schema_agree(name):
    def parameters(function):
        return [(p.name, p.default, p.kind) for p in inspect.signature(function).parameters.values()]

    declared = parameters(getattr(engage_ops, name))
    assert declared == parameters(getattr(engage_ops.reference, name))
    assert [(name, default, kind == kind.KEYWORD_ONLY) for name, default, kind in declared] == [
        (arg.name, arg.default_value if arg.has_default_value() else inspect.Parameter.empty, arg.kwarg_only)
        for arg in getattr(ops, name).default._schema.arguments
    ]


@pytest.mark.slow
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_opcheck(device, name, batched):
    args, kwargs = sample(name, device, batched=batched)
    if name == "guided_views":
        # opcheck cannot sum a bool result and then a float one. The next test compiles this gradient.
        args = tuple(arg.detach() if isinstance(arg, torch.Tensor) else arg for arg in args)
    results = torch.library.opcheck(getattr(ops, name).default, args, with_seed(name, kwargs, device))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_compiles_once_for_all_shapes(device, name):
    torch.compiler.reset()
    function = getattr(engage_ops, name)
    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for nodes, stance in ((28, "default"), (52, "fail_on_recompile")):
        args, kwargs = sample(name, device, nodes)
        kwargs = with_seed(name, kwargs, device)
        with torch.compiler.set_stance(stance):
            actual = compiled(*args, **kwargs)
        torch.testing.assert_close(
            with_gradients(actual, args), with_gradients(function(*args, **kwargs), args)
        )


@pytest.mark.slow
def test_a_base_and_a_learned_temperature_compile_once_for_all_shapes(device):
    def function(z, x, temperature):
        return engage_ops.knn(z[:5], 3, base=x), engage_ops.info_nce(z, x, temperature, negatives="other")

    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
    for nodes, stance in ((28, "default"), (52, "fail_on_recompile")):
        (z, x, _), _ = sample("info_nce", device, nodes)
        args = z, x, torch.tensor(8 / nodes, device=device, requires_grad=True)
        with torch.compiler.set_stance(stance):
            actual = compiled(*args)
        assert_same(with_gradients(actual, args), with_gradients(function(*args), args))


@pytest.mark.parametrize("shape", [(1, 1), (33, 65)])
@pytest.mark.parametrize(("other_only", "anchors", "with_gradient"), [(False, None, True), (True, 1, False)])
def test_the_state_of_the_loss_has_the_shapes_that_compilers_are_told(
    backend, shape, other_only, anchors, with_gradient
):
    z = torch.randn(shape, device=backend)
    args = z, z + 1, 0.5, None, other_only, anchors, with_gradient
    torch.library.opcheck(ops._info_nce.default, args, test_utils="test_faketensor")


@pytest.mark.slow
def test_compiled_code_of_another_release_is_not_reused(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    counts, tag = torch._dynamo.utils.counters["aot_autograd"], torch.compiler.config.cache_key_tag
    hits = []
    for release in ("0.0.1", "0.0.1", engage_ops.__version__):
        torch.compiler.reset()
        before = counts["autograd_cache_hit"]
        with torch.compiler.config.patch(cache_key_tag=tag.replace(engage_ops.__version__, release)):
            torch.compile(engage_ops.knn, fullgraph=True)(torch.rand(9, 2), 2)
        hits.append(counts["autograd_cache_hit"] - before)
    assert hits == [0, 1, 0]


def test_every_thread_compiles_under_the_release_tag():
    with ThreadPoolExecutor(1) as pool:
        assert engage_ops.__version__ in pool.submit(lambda: torch.compiler.config.cache_key_tag).result()


@pytest.mark.parametrize("name", NAMES)
def test_a_default_dtype_of_float64_changes_nothing(device, name, request):
    args, kwargs = sample(name, device, 300, batched=True)
    kwargs = with_seed(name, kwargs, device)
    expected = with_gradients(getattr(ops, name)(*args, **kwargs), args)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    assert_same(with_gradients(getattr(ops, name)(*args, **kwargs), args), expected)


@pytest.mark.slow
def test_two_calls_in_one_compiled_training_step_draw_differently(device):
    (scores, edges, _), _ = sample("guided_edge_mask", device)
    weight = torch.ones(edges.size(1), device=device, requires_grad=True)

    @torch.compile(fullgraph=True)
    def step():
        return weight * ops.guided_edge_mask(scores, edges)[0], weight * ops.guided_edge_mask(scores, edges)[
            0
        ]

    torch.manual_seed(1)
    first, second = step()
    assert not first.equal(second)
    (first + second).sum().backward()
    assert_same(weight.grad, (first + second).detach())
    assert not step()[0].equal(first)
    torch.manual_seed(1)
    assert_same(step()[0], first)


@pytest.mark.parametrize("mode", ["autocast", "inference_mode"])
@pytest.mark.parametrize("name", NAMES)
def test_modes_change_nothing(device, name, mode):
    args, kwargs = sample(name, device, batched=True)
    kwargs = with_seed(name, kwargs, device)
    with torch.autocast(device) if mode == "autocast" else torch.inference_mode():
        actual = getattr(ops, name)(*args, **kwargs)
    assert_same(actual, getattr(ops, name)(*args, **kwargs))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_draws(device, reentrant):
    (z, neighbors, x, edges, *_), _ = sample("guided_views", device)

    def loss(x):
        mask, _, x1, x2, _ = ops.guided_views(z.detach(), neighbors, x, edges)
        return ops.info_nce(x1 + 1, x2 + 1) * mask.sum()

    gradients = []
    for run in (loss, lambda x: checkpoint(loss, x, use_reentrant=reentrant)):
        torch.manual_seed(1)
        x.grad = None
        run(x).backward()
        gradients.append(x.grad)
    assert_same(*gradients)


@needs_gpu
@pytest.mark.parametrize("name", sorted(set(NAMES) - {"select_edges"}))
def test_cuda_graph_replays_with_fresh_draws(name):
    args, kwargs = sample(name, "cuda", 200, batched=True)
    op, graph = getattr(ops, name), torch.cuda.CUDAGraph()
    with torch.no_grad():
        eager = with_gradients(op(*args, **kwargs), args)[0]
        with torch.cuda.graph(graph):  # capture fails on any wait for the device
            output = with_gradients(op(*args, **kwargs), args)[0]
    graph.replay()
    first = output.clone()
    graph.replay()
    assert first.equal(output) == first.equal(eager) == (name not in RANDOM)


@needs_gpu
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("name", [*RANDOM, "sam_scores"])
def test_one_kernel_launch(name, batched):
    args, kwargs = sample(name, "cuda", batched=batched)
    kwargs = with_seed(name, kwargs, "cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        getattr(ops, name)(*args, **kwargs)
        torch.cuda.synchronize()
    assert sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()) == 1


@needs_gpu
@pytest.mark.parametrize("index", range(torch.cuda.device_count()))
def test_runs_on_the_tensors_device_and_its_current_stream(index):
    device = torch.device("cuda", index)
    scores, edges = torch.zeros(9, device=device), random_edges(9, 50, device)
    torch.cuda.synchronize(device)
    with torch.cuda.stream(torch.cuda.Stream(device)):
        torch.cuda._sleep(10**8)
        scores.fill_(1)
        with torch.cuda.device(0):
            mask, _ = ops.guided_edge_mask(scores, edges)
        assert mask.all()
