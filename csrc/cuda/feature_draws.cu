#include "cuda/team.cuh"

namespace engage::cuda {
namespace {

ENGAGE_KERNEL void feature_draws_kernel(const FeatureDraws job) {
  for_each_in_grid(job.count, [&](int64_t item) { job.draw(item); });
}

}  // namespace
}  // namespace engage::cuda

void engage::backend::feature_draws(const FeatureDraws& job, Queue queue) {
  cuda::launch_warps(cuda::feature_draws_kernel, ceil_div(job.count, cuda::kWarp), job, queue);
}
