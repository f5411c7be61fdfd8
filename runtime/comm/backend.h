#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "rankwise/communicator.h"

namespace rankwise::comm {

struct Group {
  /// World ranks.
  std::vector<int> members;
  /// This rank's index among them.
  int rank = 0;

  int size() const { return static_cast<int>(members.size()); }
};

enum class Collective { all_reduce, broadcast, all_gather, reduce_scatter, barrier };

/// One checked call. `input` may lie within `output`, or the reverse, at this rank's part.
struct Call {
  Collective collective = Collective::barrier;
  ConstBuffer input{nullptr, 0, DType::uint8};
  Buffer output{nullptr, 0, DType::uint8};
  Reduce reduce = Reduce::sum;
  int root = 0;
  bool on_device = false;
  CudaStream stream = nullptr;
};

const char* name_of(Collective collective);
/// All that members must agree on, such as "all_reduce (sum) of 10 float32".
std::string describe(const Call& call);
/// Throws ConfigError for a call that no back end takes.
void check(const Call& call, const Group& group);

/// After a method throws anything but ConfigError, only the destructor is called.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual void set_timeout(Seconds timeout) = 0;
  virtual void run(const Call& call) = 0;
  virtual void synchronize() = 0;
};

/// These are collective among the group.
std::unique_ptr<Backend> connect_gloo(const Group& group, Seconds timeout);
std::unique_ptr<Backend> connect_nccl(const Group& group, int device, Seconds timeout);

}  // namespace rankwise::comm
