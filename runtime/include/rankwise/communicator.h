#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <string_view>
#include <type_traits>
#include <vector>

#include "rankwise/cuda_stream.h"
#include "rankwise/dtype.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"

namespace rankwise {

enum class Reduce { sum, mean, product, min, max };

/// A view of contiguous elements, made from a vector, an array or a span. For 16-bit floats, give
/// the type: `Buffer(pointer, count, DType::bfloat16)`.
template <class Void>
struct BasicBuffer {
  BasicBuffer(Void* data, std::size_t count, DType dtype)
      : data(data), count(count), dtype(dtype) {}

  template <std::ranges::contiguous_range Range>
    requires requires(Range& range, Void* pointer) { pointer = std::ranges::data(range); } &&
             (std::is_const_v<Void> || std::ranges::borrowed_range<Range>)
  BasicBuffer(Range&& range)
      : BasicBuffer(std::ranges::data(range), std::ranges::size(range),
                    dtype_of<std::ranges::range_value_t<Range>>()) {}

  std::size_t bytes() const { return count * size_of(dtype); }

  Void* data;
  std::size_t count;
  DType dtype;
};
using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

/// Collectives among all ranks or a group of them, on the back end that ProcessState names: Gloo
/// for the CPU, NCCL for GPUs. Link `rankwise::comm`.
///
/// Every member must make the same calls in the same order, with equal counts and types. A call on
/// host memory returns when it is done. A call on GPU memory needs NCCL, and is queued on `stream`:
/// keep its buffers alive, and call `synchronize` before you trust or save its results.
///
/// Bad arguments throw ConfigError and send nothing. A dead peer throws PeerError, and a silent one
/// TimeoutError after `ProcessState::timeout()`; every later call then throws the same.
/// Use a communicator from one thread at a time.
class Communicator {
 public:
  /// The world. Collective.
  explicit Communicator(const ProcessState& state);
  /// The ranks that differ from this one only along `axes`. Every rank must construct it.
  Communicator(const ProcessState& state, const std::vector<Axis>& axes);
  Communicator(Communicator&&) noexcept;
  Communicator& operator=(Communicator&&) noexcept;
  ~Communicator();

  /// This rank's index in `ranks()`.
  int rank() const;
  int size() const;
  /// The members' ranks in the world, ascending.
  const std::vector<int>& ranks() const;
  /// "gloo" or "nccl".
  std::string_view backend() const;

  /// Leaves the same bits on every member. `mean` needs a floating type, bool takes only `min` and
  /// `max`, and 16-bit integers cannot be reduced.
  void all_reduce(Buffer values, Reduce reduce = Reduce::sum, CudaStream stream = nullptr);
  /// `root` is an index in `ranks()`.
  void broadcast(Buffer values, int root = 0, CudaStream stream = nullptr);
  /// `all` holds `size()` times as many elements as `mine`, which may be this rank's part of it.
  void all_gather(ConstBuffer mine, Buffer all, CudaStream stream = nullptr);
  /// Reduces `all` and leaves part `rank()` of the result in `mine`, which may be that part.
  void reduce_scatter(ConstBuffer all, Buffer mine, Reduce reduce = Reduce::sum,
                      CudaStream stream = nullptr);
  /// Returns once every member has called it, and this rank's earlier calls are done.
  void barrier();

  /// Waits for this rank's queued calls, and throws if one failed. Not collective.
  void synchronize();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace rankwise
