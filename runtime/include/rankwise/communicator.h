#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "rankwise/buffer.h"
#include "rankwise/cuda_stream.h"
#include "rankwise/process_state.h"
#include "rankwise/topology.h"

namespace rankwise {

enum class Reduce { sum, mean, product, min, max };

/// Collectives among all ranks or a group of them, on the back end that ProcessState names: Gloo
/// for the CPU, NCCL for GPUs. Link `rankwise::comm`.
///
/// Every member must make the same calls in the same order, with equal counts and types. A call on
/// host memory returns when it is done. A call on GPU memory needs NCCL, and is queued on `stream`:
/// keep its buffers alive, and call `synchronize` before you trust its results. Saving a
/// checkpoint calls it for you.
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
