#include "cpu/checks.h"

#include <sstream>
#include <stdexcept>

#include "core/faults.h"
#include "core/keep_rule.h"
#include "core/sam_scores.h"
#include "cpu/simd.h"

namespace engage::cpu {
namespace {

template <class... Details>
[[noreturn]] void reject(const char* rule, const Details&... details) {
  std::ostringstream message;
  message.precision(9);
  ((message << rule << ", got ") << ... << details);
  throw std::runtime_error(message.str());
}

void check_finite(const Rows& z, const char* name, const char* rule) {
  with_real_type(z.type, [&]<class T>(T) {
    for (int64_t node = 0; node < z.count; ++node) {
      for (int64_t c = 0; c < z.width; ++c) {
        const double value = Loaded<T>(z.row<T>(node)[c]);
        if (!std::isfinite(value)) reject(rule, name, "[", node, ", ", c, "] = ", value);
      }
    }
  });
}

}  // namespace

void check_graphs(const Graphs& graphs, int64_t nodes) {
  for (int64_t position = 0; position <= graphs.count(); ++position) {
    if (!graphs.is_valid_at(position, nodes)) {
      reject(ENGAGE_BAD_PTR, "ptr[", position, "] = ", graphs.begin(position), " with ", nodes, " nodes");
    }
  }
}

void check_scores(const float* scores, int64_t nodes) {
  int valid = 1;
  for (int64_t node = 0; node < nodes; ++node) valid &= is_score(scores[node]);
  for (int64_t node = 0; !valid && node < nodes; ++node) {
    if (!is_score(scores[node])) reject(ENGAGE_BAD_SCORE, "scores[", node, "] = ", scores[node]);
  }
}

void check_indices(const Indices& indices, int64_t limit, const char* rule) {
  for (int64_t row = 0; row < indices.rows; ++row) {
    for (int64_t column = 0; column < indices.columns; ++column) {
      const int64_t index = indices.at(row, column);
      if (!in_range(index, limit)) {
        reject(rule, index, " at [", row, ", ", column, "], outside [0, ", limit, ")");
      }
    }
  }
}

void check_magnitudes(const Rows& z) {
  for (int64_t node = 0; node < z.count; ++node) {
    for (int64_t c = 0; c < z.width; ++c) {
      const double value = z.row<double>(node)[c];
      if (is_too_small(value)) reject(ENGAGE_TINY_EMBEDDING, "z[", node, ", ", c, "] = ", value);
    }
  }
}

void reject_embedding(const Rows& z) {
  check_finite(z, "z", ENGAGE_BAD_EMBEDDING);
  reject(ENGAGE_BAD_EMBEDDING, "values whose sums overflow");
}

void reject_points(const Search& search) {
  if (search.first_query == 0) reject_embedding(search.z);
  check_finite(search.z, "z", ENGAGE_BAD_BASE);
  check_finite(search.base, "base", ENGAGE_BAD_BASE);
  reject(ENGAGE_BAD_BASE, "values whose sums overflow");
}

}  // namespace engage::cpu
