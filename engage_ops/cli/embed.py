"""`engage embed`."""

import argparse
from pathlib import Path

from torch_geometric.data import Data

from engage_ops.train.data.embedding_files import check_output, write_embeddings
from engage_ops.train.embedder import Embedder, load_model
from engage_ops.train.runs.checkpoint import CHECKPOINT_FILE
from engage_ops.train.runs.record import stored_record
from engage_ops.train.runs.sources import Source
from engage_ops.train.runs.storage import sole_writer

from .request import NO_DATA, check_new_file, given_source, read_data

# How the training data's files were read. Other files must be read alike, or the model would misjudge them.
OF_EDGES = ("like_version_1", "root", "directed", "source", "target", "weight")
OF_NODES = ("id", "features", "categorical")


def embed(arguments: argparse.Namespace) -> None:
    check_output(arguments.out)
    check_new_file(arguments.out, arguments.overwrite)
    model = load_model(arguments.folder, device=arguments.device)
    with sole_writer(arguments.out):
        data = read_like_training_data(arguments, model)
        embeddings = model.embed(data)
        write_embeddings(arguments.out, embeddings, data)
    print(f"Wrote {len(embeddings):,} embeddings of width {embeddings.size(1)} to {arguments.out}")


def read_like_training_data(arguments: argparse.Namespace, model: Embedder) -> Data:
    given, run = given_source(arguments), Path(arguments.folder)
    if given is None:
        raise ValueError(NO_DATA)
    record = stored_record(run.parent if run.name == CHECKPOINT_FILE else run)
    trained = record.source.options if record and record.source.kind == given.kind else {}
    inherited = {}
    if given.kind != "molecules":
        names = OF_EDGES + OF_NODES * ("nodes" in given.options)
        known = trained | (model.features.table_options() if given.kind == "edges" else {})
        inherited = {name: known[name] for name in names if name in known}
    return read_data(Source(inherited | given.options))
