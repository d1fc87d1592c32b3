// The augmentation ops: each checks its arguments and switches on its stages of one job.
#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

using Pair = std::tuple<Tensor, Tensor>;

class JobBuilder {
 public:
  // `per_node` has one row per node, and its shape is already checked.
  JobBuilder(const Argument& per_node, const OptionalTensor& ptr)
      : per_node_(per_node), workspace_(per_node.tensor) {
    job_.nodes = per_node.floating().rows_fit_int32().tensor.size(0);
    job_.partials = workspace_.scratch<Moments>(3 * kMaxBlocks);
    if (!ptr) return;
    const Argument offsets{"ptr", *ptr};
    offsets.shape("[graphs + 1]", {kAny}).index().beside(per_node).rows_fit_int32();
    if (ptr->numel() == 0) offsets.reject("have shape [graphs + 1]", "[0]");
    job_.graphs = {as_indices(*ptr)};
  }

  int64_t nodes() const { return job_.nodes; }

  void take_scores() {
    job_.scores = static_cast<const float*>(workspace_.dense(per_node_.tensor, ScalarType::Float));
  }

  void take_seed(const Tensor& seed) {
    job_.seed.stored = Argument{"seed", seed}.seed().beside(per_node_).tensor.const_data_ptr<int64_t>();
  }

  void take_seed(const OptionalTensor& seed, int64_t key, int64_t offset) {
    if (seed) return take_seed(*seed);
    job_.seed.immediate = seed_from_generator(key, offset);
  }

  Tensor add_pooling() {
    ScoreStage& stage = job_.scoring;
    stage.pool = true;
    stage.z = workspace_.rows(per_node_.tensor);
    const int64_t graphs = job_.graphs.count();
    Pooling& pooling = stage.pooling;
    pooling.chunk_nodes = Pooling::chunk_nodes_for(stage.z);
    pooling.pieces = workspace_.scratch<double>((graphs + pooling.chunks(nodes())) * stage.z.width);
    means_ = workspace_.empty({graphs, stage.z.width}, ScalarType::Double);
    pooling.means = writable<double>(*means_);
    return *means_;
  }

  Tensor add_scoring(const Tensor& neighbors) {
    ScoreStage& stage = job_.scoring;
    const Argument argument{"neighbors", neighbors};
    argument.index().beside(per_node_);
    if (job_.graphs.given()) {
      argument.shape("[graphs, k]", {job_.graphs.count(), kAny});
      add_pooling();
    } else {
      argument.shape("[nodes, k]", {nodes(), kAny});
      stage.z = workspace_.rows(per_node_.tensor);
    }
    stage.score = true;
    stage.neighbors = as_indices(neighbors);
    const Tensor scores = workspace_.empty({nodes()}, ScalarType::Float);
    job_.scores = stage.scores = writable<float>(scores);
    return scores;
  }

  Pair add_edges(const Tensor& edge_index, double lambda, bool per_graph, bool undirected) {
    Argument{"edge_index", edge_index}.shape("[2, edges]", {2, kAny}).index().beside(per_node_);
    const Tensor mask1 = workspace_.empty({edge_index.size(1)}, ScalarType::Bool);
    const Tensor mask2 = workspace_.empty({edge_index.size(1)}, ScalarType::Bool);
    job_.edges = {true,
                  undirected,
                  as_indices(edge_index),
                  cutoff("lambda_e", lambda, per_graph),
                  writable<uint8_t>(mask1),
                  writable<uint8_t>(mask2)};
    return {mask1, mask2};
  }

  Pair add_feature_masks(int64_t width, double lambda, bool per_graph, ScalarType type = ScalarType::Bool) {
    STD_TORCH_CHECK(width >= 0, "num_features must not be negative, got ", width);
    const Tensor output1 = workspace_.empty({nodes(), width}, type);
    const Tensor output2 = workspace_.empty({nodes(), width}, type);
    job_.features = {true,
                     int(output1.element_size()),
                     width,
                     nullptr,
                     nullptr,
                     cutoff("lambda_f", lambda, per_graph),
                     output1.mutable_data_ptr(),
                     output2.mutable_data_ptr()};
    return {output1, output2};
  }

  // `second` is what view 2 masks, where that is not `x`: the backward pass has two gradients.
  Pair add_features(const Tensor& x, const OptionalTensor& second, double lambda, bool per_graph) {
    using enum ScalarType;
    const Argument first{"x", x};
    first.shape("[nodes, features]", {nodes(), kAny}).beside(per_node_);
    first.dtype("float32, float16, bfloat16, float64, an integer type or bool",
                {Float, Half, BFloat16, Double, Long, Int, Short, Char, Byte, UInt16, UInt32, UInt64, Bool});
    if (second) {
      Argument{"second", *second}
          .shape("of x", {nodes(), x.size(1)})
          .dtype("of x", {x.scalar_type()})
          .beside(first);
    }
    const Pair outputs = add_feature_masks(x.size(1), lambda, per_graph, x.scalar_type());
    job_.features.input1 = workspace_.dense(x);
    job_.features.input2 = second ? workspace_.dense(*second) : job_.features.input1;
    return outputs;
  }

  template <class Outputs>
  Outputs run(Outputs outputs) {
    backend::augment(job_, workspace_.queue);
    return outputs;
  }

 private:
  Cutoff cutoff(const char* name, double lambda, bool per_graph) {
    check_lambda(name, lambda);
    if (!per_graph) return {lambda, nullptr, nullptr};
    // One spare entry, so that the pointer is not null even without graphs.
    return {lambda, workspace_.scratch<SharedMoments>(job_.graphs.count() + 1),
            workspace_.scratch<float>(nodes())};
  }

  Argument per_node_;
  Workspace workspace_;
  OptionalTensor means_;
  Augment job_{};
};

JobBuilder from_embeddings(const Tensor& z, const OptionalTensor& ptr) {
  return {Argument{"z", z}.shape("[nodes, width]", {kAny, kAny}), ptr};
}

struct FromScores : JobBuilder {
  FromScores(const Tensor& scores, const OptionalTensor& ptr)
      : JobBuilder(Argument{"scores", scores}.shape("[nodes]", {kAny}), ptr) {
    take_scores();
  }
};

Tensor mean_pool(Tensor z, Tensor ptr) {
  JobBuilder job = from_embeddings(z, ptr);
  return job.run(job.add_pooling());
}

Tensor sam_scores(Tensor z, Tensor neighbors, OptionalTensor ptr) {
  JobBuilder job = from_embeddings(z, ptr);
  return job.run(job.add_scoring(neighbors));
}

Pair guided_edge_mask(Tensor scores, Tensor edge_index, double lambda, OptionalTensor ptr, bool undirected,
                      OptionalTensor seed, int64_t key, int64_t offset) {
  FromScores job(scores, ptr);
  job.take_seed(seed, key, offset);
  return job.run(job.add_edges(edge_index, lambda, ptr.has_value(), undirected));
}

Pair guided_feature_mask(Tensor scores, int64_t num_features, double lambda, OptionalTensor ptr,
                         OptionalTensor seed, int64_t key, int64_t offset) {
  FromScores job(scores, ptr);
  job.take_seed(seed, key, offset);
  return job.run(job.add_feature_masks(num_features, lambda, ptr.has_value()));
}

Pair guided_features(Tensor scores, Tensor x, OptionalTensor second, double lambda, OptionalTensor ptr,
                     Tensor seed) {
  FromScores job(scores, ptr);
  job.take_seed(seed);
  return job.run(job.add_features(x, second, lambda, ptr.has_value()));
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> guided_views(Tensor z, Tensor neighbors, Tensor x,
                                                                Tensor edge_index, double lambda_e,
                                                                double lambda_f, OptionalTensor ptr,
                                                                bool per_graph, bool undirected,
                                                                Tensor seed) {
  STD_TORCH_CHECK(ptr || !per_graph, "per_graph=True needs ptr, got ptr=None");
  JobBuilder job = from_embeddings(z, ptr);
  job.take_seed(seed);
  const Tensor scores = job.add_scoring(neighbors);
  const Pair masks = job.add_edges(edge_index, lambda_e, per_graph, undirected);
  const Pair features = job.add_features(x, std::nullopt, lambda_f, per_graph);
  return job.run(std::tuple_cat(masks, features, std::make_tuple(scores)));
}

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_mean_pool", TORCH_BOX(&mean_pool));
  library.impl("_sam_scores", TORCH_BOX(&sam_scores));
  library.impl("_guided_edge_mask", TORCH_BOX(&guided_edge_mask));
  library.impl("_guided_feature_mask", TORCH_BOX(&guided_feature_mask));
  library.impl("_guided_features", TORCH_BOX(&guided_features));
  library.impl("_guided_views", TORCH_BOX(&guided_views));
}

}  // namespace engage::ops
