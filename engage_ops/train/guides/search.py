"""SAM's search for neighbours, in time linear in the number of rows."""

from dataclasses import dataclass

import torch
from torch import Tensor

import engage_ops

# Up to this many rows, all pairs cost little beside training.
EXACT_ROWS = 16_384
# Beyond, the base shrinks to keep to this many pairs, but not below the least.
PAIRS, LEAST_BASE = 2**25, 512
# This many rows are searched for at a time, which bounds the scratch.
QUERIES = 2**16


@dataclass(frozen=True)
class BoundedSearch:
    """Finds each row's nearest among `base_rows` random rows; 0 chooses that number by the rows'."""

    base_rows: int = 0

    def __call__(self, z: Tensor, k: int) -> Tensor:
        rows = len(z)
        size = max(self.base_rows or (rows if rows <= EXACT_ROWS else max(PAIRS // rows, LEAST_BASE)), k + 1)
        if size >= rows or k == 0:
            return engage_ops.knn(z, k)
        # One from each stretch of the rows, so they are distinct.
        starts = torch.arange(size, device=z.device) * rows // size
        chosen = starts + torch.randint(rows // size, (size,), device=z.device)
        base = z.index_select(0, chosen)
        found = torch.cat([engage_ops.knn(part, k, base=base) for part in z.split(QUERIES)])
        # A row of the base would find itself.
        return chosen[found.index_copy_(0, chosen, engage_ops.knn(base, k))]
