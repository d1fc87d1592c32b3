// A tile of the symmetric matrix Z Z^T.
#pragma once

#include "core/portable.h"

namespace engage {

// Tiles begin and end at multiples of this; operands are padded to it.
constexpr int kGroup = 32;

struct Tile {
  int64_t row_begin, rows, column_begin, columns;

  // From this column of the tile on, an entry also stands for its mirror image below the diagonal.
  // A tile that itself lies below the diagonal has no such column.
  ENGAGE_INLINE int64_t first_mirrored() const {
    return lesser(columns, greater<int64_t>(row_begin + rows - column_begin, 0));
  }

  // The points that this tile has news for: one per row, then one per mirrored column.
  ENGAGE_INLINE int64_t lines() const { return rows + columns - first_mirrored(); }
};

}  // namespace engage
