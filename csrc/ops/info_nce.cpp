// The steps of info_nce around the GEMMs; engage_ops/ops/info_nce.py walks the tiles.
#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

InfoNcePairs describe_pairs(PairStep step, int64_t pairs, int64_t width, double temperature,
                            const Tensor& unit, const Tensor& per_point) {
  Argument{"unit", unit}
      .shape("from _info_nce_normalize", {padded_rows(2 * pairs), padded_width(width)})
      .dtype("float32 or float64", {ScalarType::Float, ScalarType::Double});
  InfoNcePairs job{step,
                   as_real(unit.scalar_type()),
                   pairs,
                   width,
                   unit.size(0),
                   unit.size(1),
                   1 / temperature,
                   unit.mutable_data_ptr(),
                   per_point.mutable_data_ptr()};
  job.value_type = job.type;
  job.value_width = padded_width(width + 1);
  return job;
}

// Returns the interleaved unit rows, and the three numbers of each.
std::tuple<Tensor, Tensor> info_nce_normalize(Tensor z1, Tensor z2, double temperature) {
  const Argument first{"z1", z1};
  first.shape("[rows, width]", {kAny, kAny}).rows_fit_int32();
  const int64_t pairs = z1.size(0), width = z1.size(1);
  Argument{"z2", z2}.shape("of z1", {pairs, width}).dtype("of z1", {z1.scalar_type()}).beside(first);
  Workspace workspace(z1);
  const Tensor unit = workspace.empty({padded_rows(2 * pairs), padded_width(width)}, z1.scalar_type());
  const Tensor per_point = workspace.empty({3, unit.size(0)}, z1.scalar_type());
  InfoNcePairs job = describe_pairs(PairStep::kNormalize, pairs, width, temperature, unit, per_point);
  job.views[0] = workspace.rows(z1);
  job.views[1] = workspace.rows(z2);
  backend::info_nce_pairs(job, workspace.queue);
  return {unit, per_point};
}

// Returns the values that the weights multiply, the weights' offsets, and zeroed sums.
std::tuple<Tensor, Tensor, Tensor> info_nce_centre(Tensor unit, Tensor per_point, Tensor total,
                                                   Tensor largest_margin, int64_t pairs, int64_t width,
                                                   ScalarType value_type) {
  InfoNcePairs job = describe_pairs(PairStep::kCentre, pairs, width, 1, unit, per_point);
  const Workspace workspace(unit);
  const Tensor values = workspace.empty({job.padded, job.value_width}, value_type);
  const Tensor offsets = workspace.empty({job.padded}, unit.scalar_type());
  const Tensor sums = workspace.empty({job.padded, job.value_width}, unit.scalar_type());
  job.total = total.const_data_ptr();
  job.largest_margin = largest_margin.const_data_ptr();
  job.sums = sums.mutable_data_ptr();
  job.value_type = as_real(value_type);
  job.values = values.mutable_data_ptr();
  job.offsets = offsets.mutable_data_ptr();
  backend::info_nce_pairs(job, workspace.queue);
  return {values, offsets, sums};
}

Tensor info_nce_gradient(Tensor unit, Tensor per_point, Tensor total, Tensor largest_margin, int64_t pairs,
                         int64_t width, double temperature, Tensor sums) {
  InfoNcePairs job = describe_pairs(PairStep::kGradient, pairs, width, temperature, unit, per_point);
  const Workspace workspace(unit);
  const Tensor gradient = workspace.empty({2, pairs, width}, unit.scalar_type());
  job.total = total.const_data_ptr();
  job.largest_margin = largest_margin.const_data_ptr();
  job.sums = sums.mutable_data_ptr();
  job.gradient = gradient.mutable_data_ptr();
  backend::info_nce_pairs(job, workspace.queue);
  return gradient;
}

InfoNceTile describe_tile(const Tensor& cosines, int64_t row_begin, int64_t column_begin, int64_t points,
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
  backend::info_nce_sums(describe_tile(cosines, row_begin, column_begin, points, temperature, log_sums),
                         device.queue);
}

// Without `half_weights`, the weights replace the cosines.
void info_nce_weights(Tensor cosines, int64_t row_begin, int64_t column_begin, int64_t points,
                      double temperature, Tensor offsets, OptionalTensor half_weights) {
  const OnDevice device(cosines);
  InfoNceTile job = describe_tile(cosines, row_begin, column_begin, points, temperature, offsets);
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
  library.impl("_info_nce_normalize", TORCH_BOX(&info_nce_normalize));
  library.impl("_info_nce_centre", TORCH_BOX(&info_nce_centre));
  library.impl("_info_nce_gradient", TORCH_BOX(&info_nce_gradient));
  library.impl("_info_nce_sums", TORCH_BOX(&info_nce_sums));
  library.impl("_info_nce_weights", TORCH_BOX(&info_nce_weights));
}

}  // namespace engage::ops
