// What each bad value is told. Macros, because a device-side assertion takes a string literal.
#pragma once

#define ENGAGE_BAD_SCORE "scores must lie in [0, 1] and not be NaN"
#define ENGAGE_BAD_EDGE "edge_index must hold node indices in the range [0, number of nodes)"
#define ENGAGE_BAD_NEIGHBOR "neighbors must hold indices in the range [0, rows of neighbors)"
#define ENGAGE_BAD_PTR "ptr must start at 0, never decrease and end at the number of nodes"
#define ENGAGE_BAD_EMBEDDING "z must be finite (no NaN, no infinity, within float32's range)"
#define ENGAGE_BAD_BASE "base and z must be finite (no NaN, no infinity, within float32's range)"
#define ENGAGE_TINY_EMBEDDING \
  "z must not lie wholly below float32's range; scale it up, which changes no score"
#define ENGAGE_BAD_TEMPERATURE "temperature must be positive (at least 1e-6) and finite"
