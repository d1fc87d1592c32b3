import pytest
import torch
from helpers import assert_same, index_types, laid_out, layouts, random_edges
from hypothesis import given
from hypothesis import strategies as st

import engage_ops
from engage_ops import reference


@pytest.mark.sanitized
@given(
    edges=st.sampled_from([0, 1, 31, 512, 1025, 7001]),
    rates=st.tuples(*[st.sampled_from([0, 0.001, 0.5, 1])] * 2),
    index_type=index_types,
    layout=layouts,
)
def test_matches_reference(backend, edges, rates, index_type, layout):
    torch.manual_seed(0)
    edge_index = laid_out(random_edges(10**6, edges, backend).to(index_type), layout)
    masks = [laid_out(torch.rand(edges, device=backend) < rate, layout) for rate in rates]
    assert_same(engage_ops.select_edges(edge_index, *masks), reference.select_edges(edge_index, *masks))
