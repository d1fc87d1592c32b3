#include "ops/checks.h"
#include "ops/tensors.h"

namespace engage::ops {
namespace {

class AggregateBuilder : public Workspace {
 public:
  Aggregate job{};

  // `nodes` is [planes, rows of x, *], and gives the type of all floats.
  AggregateBuilder(const Argument& nodes, int64_t planes, const Tensor& offsets, const Tensor& columns,
                   const OptionalTensor& values, const OptionalTensor& chosen, bool windowed)
      : Workspace(nodes.tensor), nodes_(nodes) {
    nodes.shape("[planes, rows, width]", {kAny, kAny, kAny})
        .dtype("float32 or float64", {ScalarType::Float, ScalarType::Double});
    job.offsets = static_cast<const int64_t*>(indices({"offsets", offsets}, "int64", ScalarType::Long));
    job.columns = static_cast<const int32_t*>(indices({"columns", columns}, "int32", ScalarType::Int));
    STD_TORCH_CHECK(offsets.size(0) > 0, ENGAGE_BAD_ADJACENCY);
    job.pattern_rows = job.rows = offsets.size(0) - 1, job.entries = columns.size(0);
    if (chosen) {
      job.chosen = static_cast<const int64_t*>(indices({"rows", *chosen}, "int64", ScalarType::Long));
      job.rows = chosen->size(0);
    }
    job.windowed = windowed, job.planes = planes, job.x_rows = nodes.tensor.size(1);
    job.is_double = nodes.tensor.scalar_type() == ScalarType::Double;
    job.values = per_plane("values", values, "[views, entries]", {kAny, job.entries});
    if (windowed) require_own_rows();
  }

  // Each row of the result must have one in x.
  void require_own_rows() const {
    STD_TORCH_CHECK(job.x_rows == (job.windowed ? job.rows : job.pattern_rows), ENGAGE_BAD_ADJACENCY);
  }

  PerPlane per_plane(const char* name, const OptionalTensor& tensor, const char* layout,
                     std::initializer_list<int64_t> sizes) {
    if (!tensor) return {};
    const Argument argument{name, *tensor};
    argument.shape(layout, sizes).dtype("that of x", {nodes_.tensor.scalar_type()}).beside(nodes_);
    const int64_t count = tensor->size(0);
    if (count == 0 ? job.planes > 0 : job.planes % count != 0) {
      argument.reject("have a number of planes that divides " + std::to_string(job.planes),
                      std::to_string(count));
    }
    // Planes may lie anywhere, such as a slice's or an expanded tensor's.
    int64_t size = 1;
    bool usable = true;
    for (int64_t dim = tensor->dim() - 1; dim > 0; size *= tensor->size(dim--)) {
      usable &= tensor->size(dim) == 1 || tensor->stride(dim) == size;
    }
    return {usable ? tensor->const_data_ptr() : dense(*tensor), usable ? tensor->stride(0) : size,
            greater<int64_t>(job.planes / greater<int64_t>(count, 1), 1)};
  }

  void add_attention(const Tensor& terms, double negative_slope) {
    require_own_rows();
    job.attention.terms = per_plane("terms", terms, "[planes, rows, 2]", {kAny, job.x_rows, 2});
    job.attention.negative_slope = float(negative_slope);
  }

  Tensor multiply(const OptionalTensor& diagonal) {
    const Tensor& x = nodes_.tensor;
    job.width = x.size(2);
    job.x = per_plane("x", x, "[planes, rows, width]", {kAny, kAny, kAny});
    job.diagonal = per_plane("diagonal", diagonal, "[views, nodes]", {kAny, job.pattern_rows});
    if (diagonal) require_own_rows();
    return run(backend::aggregate, {job.planes, job.rows, job.width});
  }

  Tensor run(void (*kernel)(const Aggregate&, backend::Queue), const Shape& shape) {
    const Tensor out = empty(shape, nodes_.tensor.scalar_type());
    job.out = out.mutable_data_ptr();
    if (out.numel() > 0) kernel(job, queue);
    return out;
  }

 private:
  const void* indices(const Argument& argument, const char* type_name, ScalarType type) {
    argument.shape("[count]", {kAny}).dtype(type_name, {type}).beside(nodes_);
    return dense(argument.tensor);
  }

  Argument nodes_;
};

int64_t planes_of(const OptionalTensor& tensor) { return tensor && tensor->dim() > 0 ? tensor->size(0) : 0; }

Tensor aggregate(Tensor x, Tensor offsets, Tensor columns, OptionalTensor values, OptionalTensor diagonal,
                 OptionalTensor scale, OptionalTensor rows, bool windowed, OptionalTensor affine) {
  const int64_t planes = greater(planes_of(x), planes_of(values));
  AggregateBuilder builder({"x", x}, planes, offsets, columns, values, rows, windowed);
  Aggregate& job = builder.job;
  job.scale = builder.per_plane("scale", scale, "[views, nodes]", {kAny, job.pattern_rows});
  job.affine = builder.per_plane("affine", affine, "[views, 2, width]", {kAny, 2, x.size(2)});
  if (scale) builder.require_own_rows();
  return builder.multiply(diagonal);
}

Tensor attention_sums(Tensor terms, Tensor offsets, Tensor columns, OptionalTensor values,
                      OptionalTensor rows, double negative_slope) {
  AggregateBuilder builder({"terms", terms}, planes_of(terms), offsets, columns, values, rows,
                           rows.has_value());
  builder.add_attention(terms, negative_slope);
  return builder.run(backend::attention_sums, {builder.job.planes, builder.job.rows});
}

Tensor attend(Tensor x, Tensor offsets, Tensor columns, OptionalTensor values, Tensor diagonal,
              OptionalTensor rows, bool windowed, Tensor terms, Tensor log_sums, double negative_slope,
              bool transposed, bool sloped) {
  AggregateBuilder builder({"x", x}, planes_of(x), offsets, columns, values, rows, windowed);
  builder.add_attention(terms, negative_slope);
  Attention& attention = builder.job.attention;
  attention.log_sums = builder.per_plane("log_sums", log_sums, "[planes, rows]", {kAny, x.size(1)});
  attention.transposed = transposed, attention.sloped = sloped;
  return builder.multiply(diagonal);
}

}  // namespace

ENGAGE_REGISTER(library) {
  library.impl("_aggregate", TORCH_BOX(&aggregate));
  library.impl("_attention_sums", TORCH_BOX(&attention_sums));
  library.impl("_attend", TORCH_BOX(&attend));
}

}  // namespace engage::ops
