// Checks the values of an augmentation job and runs its stages.
#include "core/backend.h"
#include "cpu/checks.h"
#include "cpu/stages.h"

void engage::backend::augment(const Augment& job, Queue) {
  if (job.graphs.given()) cpu::check_graphs(job.graphs, job.nodes);
  if (job.scoring.pool) cpu::pool_graphs(job);
  if (job.scoring.score) {
    cpu::score_nodes(job);
  } else if (job.scores) {
    cpu::check_scores(job.scores, job.nodes);
  }
  if (job.edges.enabled) cpu::mask_edges(job);
  if (job.features.enabled) cpu::mask_features(job);
}
