"""Saving and resuming."""

import json
import math
from functools import partial
from pathlib import Path

import pytest
import torch
from torch_geometric.loader import RandomNodeLoader
from torch_geometric.nn import GraphSAGE
from train_samples import SMALL, communities, molecules, triangle

from engage_ops.train import Objective, Trainer, load_model, shuffled
from engage_ops.train.runs import checkpoint, storage


def own_encoder():
    torch.manual_seed(0)
    return GraphSAGE(12, 8, 2, dropout=0.5, norm="batch_norm")


@pytest.mark.parametrize("stop", [2, 5])  # within the warm-up, and between two refreshes
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (communities(features=200, density=0.05), lambda: {"batch_size": 50, "guide": "shuffled"}),
        (communities(), lambda: {"fanout": (3, 2), "batch_size": 50}),
        (communities(), lambda: {"encoder": own_encoder()}),
        (molecules(), lambda: {"batch_size": 8, "objective": "simsiam"}),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_result(data, options, stop, tmp_path, monkeypatch):
    def start():
        return Trainer(data, **SMALL | {"epochs": 8, "refresh": 3} | options())

    def interrupt(trainer):
        if len(trainer.history) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "CHECKPOINT_SECONDS", 0)
    path, epochs_run = tmp_path / "run.pt", []
    with pytest.raises(KeyboardInterrupt):
        start().fit(path, progress=False, on_epoch=interrupt)
    resumed = start().fit(path, progress=False, on_epoch=epochs_run.append)
    whole = start().fit(progress=False)
    assert len(epochs_run) == 8 - (stop - 1)
    assert resumed.history == whole.history and torch.equal(resumed.embed(), whole.embed())


def test_load_needs_own_parts_again(tmp_path):
    path = tmp_path / "run.pt"
    trainer = Trainer(communities(), encoder=own_encoder(), seed=3, **SMALL).fit(path, progress=False)
    with pytest.raises(ValueError, match="custom encoder; pass it as encoder="):
        Trainer.load(path, communities())
    assert torch.equal(
        Trainer.load(path, communities(), encoder=own_encoder(), device="cpu").embed(), trainer.embed()
    )
    with pytest.raises(ValueError, match="do not fit"):
        Trainer.load(path, communities(), encoder=GraphSAGE(12, 5, 2))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (communities(), {"lr": 0.5}, "lr was 0.001, now 0.5"),
        (communities(), {"seed": 1}, "seed was 0, now 1"),
        (communities(seed=1), {}, "the data differs"),
    ],
)
def test_the_checkpoint_of_another_run_is_left_alone(data, options, message, tmp_path):
    path = tmp_path / "run.pt"
    Trainer(communities(), lr=0.001, **SMALL).save(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        Trainer(data, **SMALL | {"lr": 0.001} | options).fit(path)
    assert path.read_bytes() == before


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"), storage.atomic_file(path) as file:
        file.write(b"ne")
        raise OSError("disk full")
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


def test_unreadable_checkpoints_name_their_cause(tmp_path):
    path = tmp_path / "run.pt"
    Trainer(triangle(), **SMALL).save(path)
    whole, state = path.read_bytes(), torch.load(path, weights_only=True)
    weights = next(iter(state["objective"].values())).numpy().tobytes()
    for write, message in [
        (lambda: path.write_bytes(whole[: len(whole) // 2]), "damaged"),
        (lambda: path.write_bytes(b""), "damaged"),
        (lambda: path.write_text("some text"), "damaged"),
        (lambda: torch.save(state | {"extra": Path()}, path), "damaged"),  # needs more than weights_only
        (lambda: torch.save({"weight": torch.ones(1)}, path), "not an engage-checkpoint"),
        (lambda: torch.save(state | {"encoder": None}, path), "damaged: it has no dict 'encoder'"),
        (lambda: path.write_bytes(whole.replace(weights, weights[::-1])), "damaged"),
        (lambda: torch.save(state | {"format_version": 99}, path), "version 99.*upgrade"),
    ]:
        write()
        with pytest.raises(ValueError, match=message):
            Trainer.load(path, triangle())


def test_a_checkpoint_without_checksums_opens(tmp_path, request):
    torch.serialization.set_crc32_options(False)
    request.addfinalizer(lambda: torch.serialization.set_crc32_options(True))
    trainer = Trainer(triangle(), **SMALL).fit(tmp_path / "run.pt", progress=False)
    assert torch.equal(Trainer.load(tmp_path / "run.pt", triangle(), device="cpu").embed(), trainer.embed())


def test_infinite_lambdas_are_valid_json(tmp_path):
    path, settings = tmp_path / "results.json", {"lambda_e": math.inf, "lambda_f": -math.inf}
    storage.write_results(path, {"dataset": "Cora", "settings": settings, "runs": []})
    assert json.loads(path.read_text())["settings"] == {"lambda_e": "inf", "lambda_f": "-inf"}
    assert storage.read_results(path)["settings"] == settings


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (molecules(), lambda: {"batch_size": 6}),
        (molecules(), lambda: {"batch_size": 6, "encoder": GraphSAGE(5, 8, 2, dropout=0.5)}),
        (communities(), lambda: {"fanout": (3, 2), "batch_size": 30}),
        (communities(), lambda: {"loader": RandomNodeLoader(communities(), num_parts=4, shuffle=True)}),
    ],
)
def test_a_run_killed_within_an_epoch_resumes_at_its_step(data, options, tmp_path, monkeypatch):
    def start():
        torch.manual_seed(0)
        return Trainer(data, **SMALL | {"warmup": 0} | options())

    def save_and_die(trainer, path):
        save(trainer, path)
        if (len(trainer.history), len(trainer._state.losses)) == (2, 2):
            raise KeyboardInterrupt

    path, save = tmp_path / "run.pt", Trainer.save
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoint, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Trainer, "save", save_and_die)
        start().fit(path, progress=False)
    resumed, whole = start().fit(path, progress=False), start().fit(progress=False)
    assert resumed.history == whole.history and torch.equal(resumed.embed(), whole.embed())


def test_a_finished_run_trains_on_for_more_epochs(tmp_path):
    path, options, more = tmp_path / "run.pt", SMALL | {"warmup": 0, "batch_size": 8}, []
    Trainer(molecules(), **options).fit(path, progress=False)
    longer = Trainer(molecules(), **options | {"epochs": 8}).fit(path, progress=False, on_epoch=more.append)
    whole = Trainer(molecules(), **options | {"epochs": 8}).fit(progress=False)
    assert len(more) == 4 and torch.equal(longer.embed(), whole.embed())
    with pytest.raises(ValueError, match="epochs was 8, now 4"):
        Trainer(molecules(), **options).fit(path)


def test_on_epoch_can_stop_training_for_good(tmp_path):
    def stop(trainer):
        if len(trainer.history) == 2:
            trainer.stop()

    first, again = (
        Trainer(molecules(), **SMALL).fit(tmp_path / "run.pt", progress=False, on_epoch=stop)
        for _ in range(2)
    )
    assert len(first.history) == len(again.history) == 2 and not first.encoder.training
    assert torch.equal(load_model(tmp_path / "run.pt", device="cpu").embed(molecules()), first.embed())
    assert len(first.fit(progress=False).history) == 4


def fixed_guide(scores):
    calls = 0

    def guide(*_):
        nonlocal calls
        calls += 1
        return scores

    return guide


class Consulting:
    def __init__(self, weight):
        self.model, self.calls = torch.nn.Linear(12, 1, bias=False), 0
        torch.nn.init.constant_(self.model.weight, weight)

    def scores(self, graph, *_):
        self.calls += 1
        return self.model(graph.x)[:, 0].sigmoid()


def reading(data):
    return lambda *_: data.scores


def scaled_guide(graph, embed, settings, scale):
    return scale * graph.x[:, 0].sigmoid()


class Shrink(Objective):
    def forward(self, encoder, view1, view2, batch):
        return encoder.embed(view1).square().mean()


class Spread(Objective):
    def forward(self, encoder, view1, view2, batch):
        return -encoder.embed(view1).var()


@pytest.mark.parametrize(
    ("kind", "make", "values"),
    [
        ("guide", lambda value: fixed_guide(torch.full((120,), value)), (0.2, 0.7)),
        (
            "guide",
            lambda guide: guide,
            (lambda g, *_: g.x[:, 0].sigmoid(), lambda g, *_: g.x[:, 1].sigmoid()),
        ),
        ("guide", lambda scale: partial(scaled_guide, scale=scale), (1, 0.5)),
        ("guide", lambda weight: Consulting(weight).scores, (1, 2)),
        (
            "guide",
            lambda value: reading(communities().update({"scores": torch.full((120,), value)})),
            (0.2, 0.7),
        ),
        ("guide", shuffled, ("degree", "pagerank")),
        ("objective", lambda objective: objective, (Shrink, Spread)),
        ("encoder", lambda act: GraphSAGE(12, 8, 2, act=act), ("relu", "elu")),
        ("encoder", lambda dropout: GraphSAGE(12, 8, 2, dropout=dropout), (0.1, 0.5)),
        ("loader", lambda parts: parts and RandomNodeLoader(communities(), parts), (2, None)),
    ],
)
def test_a_run_belongs_to_its_own_parts(kind, make, values, tmp_path):
    path, part = tmp_path / "run.pt", make(values[0])
    for same in (part, part, make(values[0])):
        Trainer(communities(), **SMALL, **{kind: same}).fit(path, progress=False)
    with pytest.raises(ValueError, match=f"the {kind} differs"):
        Trainer(communities(), **SMALL, **{kind: make(values[1])}).fit(path)


@pytest.mark.parametrize("name", ["edge_attr", "edge_type", "edge_weight", "node_type"])
def test_a_run_belongs_to_all_of_its_tensors(name, tmp_path):
    data = triangle().update({name: torch.ones(3 if name == "node_type" else 6)})
    Trainer(data, **SMALL).save(tmp_path / "run.pt")
    with pytest.raises(ValueError, match="the data differs"):
        Trainer(triangle().update({name: 2 * data[name]}), **SMALL).fit(tmp_path / "run.pt")


def test_a_checkpoint_has_one_writer(tmp_path):
    def second(_):
        with pytest.raises(OSError, match="another run is writing"):
            Trainer(triangle(), **SMALL).fit(tmp_path / "run.pt")
        return {"refused": 1}

    assert (
        Trainer(triangle(), **SMALL)
        .fit(tmp_path / "run.pt", progress=False, on_epoch=second)
        .history[0]["refused"]
    )
