// The two tile steps of info_nce; engage_ops/ops/info_nce.py walks the tiles.
#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

InfoNceTile describe(const Tensor& cosines, int64_t row_begin, int64_t column_begin, int64_t points,
                     double temperature, const Tensor& per_row) {
  Argument{"cosines", cosines}.dtype("float32 or float64", {ScalarType::Float, ScalarType::Double});
  Argument{"per_row", per_row}.shape("[padded]", {kAny}).dtype("of cosines", {cosines.scalar_type()});
  InfoNceTile job{};
  job.tile = as_tile(cosines, row_begin, column_begin, per_row.size(0));
  job.type = as_real(cosines.scalar_type());
  job.cosines = cosines.mutable_data_ptr();
  job.points = points;
  job.inverse_temperature = 1 / temperature;
  job.per_row = per_row.mutable_data_ptr();
  return job;
}

void info_nce_sums(Tensor cosines, int64_t row_begin, int64_t column_begin, int64_t points,
                   double temperature, Tensor log_sums) {
  const OnDevice device(cosines);
  backend::info_nce_sums(describe(cosines, row_begin, column_begin, points, temperature, log_sums),
                         device.queue);
}

// Without `half_weights`, the weights replace the cosines.
void info_nce_weights(Tensor cosines, int64_t row_begin, int64_t column_begin, int64_t points,
                      double temperature, Tensor offsets, OptionalTensor half_weights) {
  const OnDevice device(cosines);
  InfoNceTile job = describe(cosines, row_begin, column_begin, points, temperature, offsets);
  if (half_weights) {
    Argument{"half_weights", *half_weights}
        .shape("of cosines", {job.tile.rows, job.tile.columns})
        .dtype("float16", {ScalarType::Half});
  }
  const Tensor& weights = half_weights ? *half_weights : cosines;
  job.weight_type = as_real(weights.scalar_type());
  job.weights = weights.mutable_data_ptr();
  backend::info_nce_weights(job, device.queue);
}

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_info_nce_sums", TORCH_BOX(&info_nce_sums));
  library.impl("_info_nce_weights", TORCH_BOX(&info_nce_weights));
}

}  // namespace engage::ops
