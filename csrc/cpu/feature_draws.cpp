#include "core/backend.h"
#include "cpu/parallel.h"

void engage::backend::feature_draws(const FeatureDraws& job, Queue) {
  cpu::parallel(job.count, 20, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) job.draw(item);
  });
}
