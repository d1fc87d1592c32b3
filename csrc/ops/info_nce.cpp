// The steps of info_nce around its products; engage_ops/ops/loss_tiles.py and fused/loss.py put them
// together.
#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

Points describe_points(const Tensor& per_point, int64_t pairs, int64_t anchors) {
  Argument{"per_point", per_point}
      .shape("from _info_nce_prepare", {kPerPoint, kAny})
      .dtype("float32 or float64", {ScalarType::Float, ScalarType::Double});
  const Points points{pairs, anchors, per_point.size(1) / 2};
  STD_TORCH_CHECK(0 <= anchors && anchors <= pairs && pairs <= points.half,
                  "the points must fit their arrays");
  return points;
}

InfoNceState describe_state(const Tensor& per_point, const Tensor& summary, int64_t pairs, int64_t anchors,
                            int64_t sum_width) {
  InfoNceState state{as_real(per_point.scalar_type()), describe_points(per_point, pairs, anchors)};
  state.width = summary.size(0) - kCentre;
  state.unit_width = round_up(state.width, 8);
  state.sum_width = sum_width;
  state.per_point = per_point.mutable_data_ptr();
  state.summary = summary.mutable_data_ptr();
  return state;
}

// Returns unit, per_point, summary, values and slots.
std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> info_nce_prepare(Tensor z1, Tensor z2, double temperature,
                                                                    OptionalTensor learned,
                                                                    double precise_below, int64_t half,
                                                                    int64_t sum_width, int64_t value_width,
                                                                    int64_t slot_count) {
  const Argument first{"z1", z1};
  first.shape("[rows, width]", {kAny, kAny}).floating().rows_fit_int32();
  const int64_t pairs = z1.size(0), width = z1.size(1), padded = 2 * half;
  Argument{"z2", z2}.shape("of z1", {pairs, width}).dtype("of z1", {z1.scalar_type()}).beside(first);
  STD_TORCH_CHECK(value_width == 0 || (width < sum_width && sum_width <= value_width),
                  "the values must hold a row");
  const ScalarType type = z1.scalar_type() == ScalarType::Double ? ScalarType::Double : ScalarType::Float;
  Workspace workspace(z1);
  const Tensor per_point = workspace.empty({kPerPoint, padded}, type);
  const Tensor summary = workspace.empty({kCentre + width}, type);
  InfoNcePrepare job{describe_state(per_point, summary, pairs, pairs, sum_width)};
  const Tensor unit = workspace.empty({padded, job.unit_width}, type);
  const Tensor values = workspace.empty({padded, value_width}, slot_count > 0 ? ScalarType::Half : type);
  const Tensor slots = workspace.empty({slot_count, padded}, ScalarType::Float);
  job.unit = unit.mutable_data_ptr();
  job.slots = writable<float>(slots);
  job.slot_count = slot_count;
  job.views[0] = workspace.rows(z1);
  job.views[1] = workspace.rows(z2);
  job.temperature = temperature;
  if (learned) {
    Argument{"temperature", *learned}.shape("[]", {}).beside(first);
    job.learned_temperature = workspace.dense(*learned, type);
  }
  job.precise_below = precise_below;
  job.values = value_width > 0 ? values.mutable_data_ptr() : nullptr;
  job.value_width = value_width;
  job.run_sums = workspace.scratch<double>(job.runs() * width);
  backend::info_nce_prepare(job, workspace.queue);
  return {unit, per_point, summary, values, slots};
}

// Returns the loss, and zeroed sums for the gradient.
std::tuple<Tensor, Tensor> info_nce_margins(Tensor per_point, Tensor summary, Tensor slots, int64_t pairs,
                                            int64_t anchors, int64_t sum_width) {
  InfoNceMargins job{describe_state(per_point, summary, pairs, anchors, sum_width)};
  Argument{"slots", slots}.shape("from _info_nce_prepare", {kAny, job.points.padded()});
  Workspace workspace(per_point);
  const Tensor loss = workspace.empty({}, per_point.scalar_type());
  const Tensor sums = workspace.empty({job.points.padded(), sum_width}, per_point.scalar_type());
  job.slots = writable<float>(slots);
  job.slot_count = slots.size(0);
  job.sums = sums.mutable_data_ptr();
  job.loss = loss.mutable_data_ptr();
  job.partials = workspace.scratch<LossTotal>(kMaxBlocks);
  backend::info_nce_margins(job, workspace.queue);
  return {loss, sums};
}

// Returns the gradients of both views, and that of the temperature with one element or none.
std::tuple<Tensor, Tensor, Tensor> info_nce_gradient(Tensor unit, Tensor per_point, Tensor summary,
                                                     Tensor sums, Tensor upstream, int64_t pairs,
                                                     int64_t anchors, ScalarType stored,
                                                     bool with_temperature) {
  InfoNceGradient job{describe_state(per_point, summary, pairs, anchors, sums.size(1))};
  const ScalarType type = per_point.scalar_type();
  const Argument first{"unit", unit};
  first.shape("from _info_nce_prepare", {job.points.padded(), job.unit_width});
  STD_TORCH_CHECK(sums.size(0) == unit.size(0) && job.sum_width > job.width,
                  "the loss must have made its sums");
  Argument{"upstream", upstream}.shape("[]", {}).beside(first);
  Workspace workspace(unit);
  // Under vmap or saved-tensor hooks, these may come back in another layout.
  job.unit = const_cast<void*>(workspace.dense(unit, type));
  job.sums = const_cast<void*>(workspace.dense(sums, type));
  job.per_point = const_cast<void*>(workspace.dense(per_point));
  job.summary = const_cast<void*>(workspace.dense(summary, type));
  job.upstream = workspace.dense(upstream, type);
  job.stored_type = as_real(stored);
  const Tensor gradients[2] = {workspace.empty({pairs, job.width}, stored),
                               workspace.empty({pairs, job.width}, stored)};
  for (int view = 0; view < 2; ++view) {
    job.gradients[view] = gradients[view].mutable_data_ptr();
    job.drafts[view] = stored == type ? job.gradients[view] : workspace.scratch<float>(pairs * job.width);
  }
  const Tensor of_temperature = workspace.empty({with_temperature}, type);
  if (with_temperature) {
    job.temperature_gradient = of_temperature.mutable_data_ptr();
    job.partials = workspace.scratch<LossTotal>(kMaxBlocks);
  }
  backend::info_nce_gradient(job, workspace.queue);
  return {gradients[0], gradients[1], of_temperature};
}

InfoNceTile describe_tile(const Tensor& cosines, int64_t row_begin, int64_t column_begin, int64_t pairs,
                          const Tensor& per_point, const Tensor& summary, PerPoint row) {
  const Points points = describe_points(per_point, pairs, pairs);
  Argument{"cosines", cosines}.dtype("of per_point", {per_point.scalar_type()});
  return {as_tile(cosines, row_begin, column_begin, points.padded()),
          points,
          as_real(cosines.scalar_type()),
          cosines.mutable_data_ptr(),
          summary.const_data_ptr(),
          writable<char>(per_point) + row * points.padded() * per_point.element_size()};
}

void info_nce_sums(Tensor cosines, int64_t row_begin, int64_t column_begin, int64_t pairs, Tensor per_point,
                   Tensor summary) {
  const OnDevice device(cosines);
  backend::info_nce_sums(describe_tile(cosines, row_begin, column_begin, pairs, per_point, summary, kLogSum),
                         device.queue);
}

void info_nce_weights(Tensor cosines, int64_t row_begin, int64_t column_begin, int64_t pairs,
                      Tensor per_point, Tensor summary) {
  const OnDevice device(cosines);
  backend::info_nce_weights(
      describe_tile(cosines, row_begin, column_begin, pairs, per_point, summary, kOffset), device.queue);
}

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_info_nce_prepare", TORCH_BOX(&info_nce_prepare));
  library.impl("_info_nce_sums", TORCH_BOX(&info_nce_sums));
  library.impl("_info_nce_margins", TORCH_BOX(&info_nce_margins));
  library.impl("_info_nce_weights", TORCH_BOX(&info_nce_weights));
  library.impl("_info_nce_gradient", TORCH_BOX(&info_nce_gradient));
}

}  // namespace engage::ops
