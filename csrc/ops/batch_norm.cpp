#include "core/faults.h"
#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

// Checks each argument against the first, and gives its elements.
class Arguments : public Workspace {
 public:
  explicit Arguments(const Argument& first) : Workspace(first.tensor), first_(first) {}

  template <class T>
  const T* read(const char* name, const OptionalTensor& tensor, std::initializer_list<int64_t> sizes) {
    if (!tensor) return nullptr;
    constexpr ScalarType type = std::is_same_v<T, float>    ? ScalarType::Float
                                : std::is_same_v<T, double> ? ScalarType::Double
                                                            : ScalarType::Long;
    const char* type_name = type == ScalarType::Float    ? "float32"
                            : type == ScalarType::Double ? "float64"
                                                         : "int64";
    Argument{name, *tensor}.shape("like the layer's", sizes).dtype(type_name, {type}).beside(first_);
    return static_cast<const T*>(dense(*tensor));
  }

  template <class T>
  T* update(const char* name, const Tensor& tensor, std::initializer_list<int64_t> sizes) {
    if (!tensor.is_contiguous()) Argument{name, tensor}.reject("be contiguous", "other strides");
    read<T>(name, tensor, sizes);
    return writable<T>(tensor);
  }

  Pieces pieces(const Tensor& ptr, int64_t rows) {
    const int64_t* offsets = read<int64_t>("ptr", ptr, {kAny});
    STD_TORCH_CHECK(ptr.size(0) > 0 && rows >= 0, ENGAGE_BAD_PTR);
    return {offsets, ptr.size(0) - 1, rows};
  }

  // Fills in `job`, runs it and returns the pieces' sums.
  Tensor sweep(SweepRows& job, const Tensor& ptr, const OptionalTensor& grad,
               const OptionalTensor& graph_grad, const OptionalTensor& gates) {
    const Tensor& x = first_.tensor;
    job.x = read<float>("x", x, {kAny, kAny, kAny});
    STD_TORCH_CHECK(x.size(0) > 0 && x.size(2) > 0, "x must have at least one view and one column");
    job.views = x.size(0), job.width = x.size(2), job.pieces = pieces(ptr, x.size(1));
    job.grad = read<float>("grad", grad, {job.views, x.size(1), job.width});
    job.graph_grad = read<float>("graph_grad", graph_grad, {job.views, job.pieces.graphs, job.width});
    job.gates = read<float>("gates", gates, {job.views, 4, job.width});
    const Tensor sums = empty({job.views, job.pieces.count(), 2, job.width}, ScalarType::Double);
    job.sums = writable<double>(sums);
    backend::sweep_rows(job, queue);
    return sums;
  }

 private:
  Argument first_;
};

std::tuple<Tensor, Tensor> moments(Tensor x, Tensor ptr, OptionalTensor grad, OptionalTensor graph_grad) {
  Arguments arguments({"x", x});
  SweepRows job{};
  job.kind = grad || graph_grad ? Sweep::kGradient : Sweep::kMoments;
  const Tensor sums = arguments.sweep(job, ptr, grad, graph_grad, {});
  const int64_t columns = 2 * job.width;
  const Tensor totals = arguments.empty({job.views, columns + 1}, ScalarType::Double);
  backend::sum_pieces({job.sums, job.views, job.pieces.count(), columns, columns, job.pieces,
                       writable<double>(totals), nullptr},
                      arguments.queue);
  return {sums, totals};
}

Tensor gate_rows(Tensor x, Tensor ptr, Tensor grad, bool read_grad, OptionalTensor graph_grad,
                 OptionalTensor gates) {
  Arguments arguments({"x", x});
  arguments.read<float>("x", x, {kAny, kAny, kAny});
  SweepRows job{};
  job.kind = Sweep::kGate;
  job.gated = arguments.update<float>("grad", grad, {x.size(0), x.size(1), x.size(2)});
  const Tensor sums =
      arguments.sweep(job, ptr, read_grad ? OptionalTensor(grad) : std::nullopt, graph_grad, gates);
  const Tensor total = arguments.empty({job.width}, ScalarType::Float);
  backend::sum_pieces({job.sums, 1, job.views * job.pieces.count(), 2 * job.width, job.width, job.pieces,
                       nullptr, writable<float>(total)},
                      arguments.queue);
  return total;
}

std::tuple<Tensor, Tensor> batch_norm(Tensor totals, Tensor weight, Tensor bias, Tensor running_mean,
                                      Tensor running_variance, Tensor batches, double momentum, double eps) {
  Arguments arguments({"totals", totals});
  Normalize job{};
  job.rows = 1, job.momentum = momentum, job.eps = eps;
  job.weight = arguments.read<float>("weight", weight, {kAny});
  job.width = weight.size(0);
  job.totals = arguments.read<double>("totals", totals, {kAny, 2 * job.width + 1});
  job.views = totals.size(0);
  job.bias = arguments.read<float>("bias", bias, {job.width});
  job.running_mean = arguments.update<float>("running_mean", running_mean, {job.width});
  job.running_variance = arguments.update<float>("running_var", running_variance, {job.width});
  job.batches = arguments.update<int64_t>("num_batches_tracked", batches, {});
  const Tensor affine = arguments.empty({job.views, 2, job.width}, ScalarType::Float);
  const Tensor moments = arguments.empty({job.views, 2, job.width}, ScalarType::Float);
  job.affine = writable<float>(affine), job.moments = writable<float>(moments);
  backend::for_each_cell(job, arguments.queue);
  return {affine, moments};
}

std::tuple<Tensor, Tensor, Tensor> batch_norm_gradient(Tensor totals, Tensor affine, Tensor moments,
                                                       bool frozen) {
  Arguments arguments({"totals", totals});
  NormGradient job{};
  job.rows = 1, job.frozen = frozen;
  job.affine = arguments.read<float>("affine", affine, {kAny, 2, kAny});
  job.views = affine.size(0), job.width = affine.size(2);
  job.moments = arguments.read<float>("moments", moments, {job.views, 2, job.width});
  job.totals = arguments.read<double>("totals", totals, {job.views, 2 * job.width + 1});
  const Tensor gates = arguments.empty({job.views, 4, job.width}, ScalarType::Float);
  const Tensor weight_grad = arguments.empty({job.width}, ScalarType::Float);
  const Tensor bias_grad = arguments.empty({job.width}, ScalarType::Float);
  job.gates = writable<float>(gates);
  job.weight_grad = writable<float>(weight_grad), job.bias_grad = writable<float>(bias_grad);
  backend::for_each_cell(job, arguments.queue);
  return {gates, weight_grad, bias_grad};
}

Tensor readout(Tensor sums, Tensor ptr, int64_t rows, OptionalTensor affine) {
  Arguments arguments({"sums", sums});
  Readout job{};
  job.pieces = arguments.pieces(ptr, rows);
  job.sums = arguments.read<double>("sums", sums, {kAny, job.pieces.count(), 2, kAny});
  job.rows = sums.size(0) * job.pieces.graphs, job.width = sums.size(3);
  job.affine = arguments.read<float>("affine", affine, {sums.size(0), 2, job.width});
  const Tensor means = arguments.empty({sums.size(0), job.pieces.graphs, job.width}, ScalarType::Float);
  job.means = writable<float>(means);
  backend::for_each_cell(job, arguments.queue);
  return means;
}

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_moments", TORCH_BOX(&moments));
  library.impl("_gate", TORCH_BOX(&gate_rows));
  library.impl("_batch_norm", TORCH_BOX(&batch_norm));
  library.impl("_batch_norm_gradient", TORCH_BOX(&batch_norm_gradient));
  library.impl("_readout", TORCH_BOX(&readout));
}

}  // namespace engage::ops
