#include "rankwise/communicator.h"

#include <algorithm>
#include <exception>

#include "base/strformat.h"
#include "comm/backend.h"
#include "cuda/driver.h"
#include "state/heartbeat.h"
#include "state/queued_work.h"

namespace rankwise {

using comm::Collective;

struct Communicator::Parts {
  comm::Group group;
  std::string backend_name;
  std::unique_ptr<comm::Backend> backend;
  std::exception_ptr failure;
  /// An aborted collective leaves garbage in its buffers, which must not become a checkpoint.
  std::optional<QueuedWork> before_saves;

  void synchronize() {
    attempt([&] { backend->synchronize(); });
  }

  template <class Action>
  void attempt(Action action) {
    if (failure) std::rethrow_exception(failure);
    const heartbeat::PeerWait wait;
    try {
      action();
    } catch (const ConfigError&) {
      throw;
    } catch (const PeerError&) {
      give_up(true);
    } catch (const TimeoutError&) {
      give_up(true);
    } catch (...) {
      give_up(false);
    }
  }

  [[noreturn]] void give_up(bool peer_failed) {
    failure = std::current_exception();
    if (peer_failed) heartbeat::send_peer_failed();
    // Closing the connections makes the other members fail now, instead of at their timeout.
    backend.reset();
    std::rethrow_exception(failure);
  }

  void run(comm::Call call) {
    comm::check(call, group);
    if (call.input.count > 0) {
      call.on_device = cuda::is_device_memory(call.input.data);
      if (call.on_device != cuda::is_device_memory(call.output.data)) {
        throw ConfigError(
            strformat("{}: one buffer is on a GPU and the other is not", comm::describe(call)));
      }
    }
    attempt([&] {
      backend->set_timeout(ProcessState().timeout());
      backend->run(call);
    });
  }
};

Communicator::Communicator(const ProcessState& state)
    : Communicator(state, TopologyOptions{}.order) {}

Communicator::Communicator(const ProcessState& state, const std::vector<Axis>& axes)
    : parts_(std::make_unique<Parts>()) {
  comm::Group& group = parts_->group;
  group.members = state.topology().group(state.rank(), axes);
  group.rank =
      static_cast<int>(std::ranges::find(group.members, state.rank()) - group.members.begin());
  parts_->backend_name = state.backend();
  const Device device = state.device();
  parts_->attempt([&] {
    parts_->backend = device.is_cuda() ? comm::connect_nccl(group, *device.index, state.timeout())
                                       : comm::connect_gloo(group, state.timeout());
  });
  parts_->before_saves.emplace([parts = parts_.get()] { parts->synchronize(); });
}

Communicator::Communicator(Communicator&&) noexcept = default;
Communicator& Communicator::operator=(Communicator&&) noexcept = default;
Communicator::~Communicator() = default;

int Communicator::rank() const { return parts_->group.rank; }

int Communicator::size() const { return parts_->group.size(); }

const std::vector<int>& Communicator::ranks() const { return parts_->group.members; }

std::string_view Communicator::backend() const { return parts_->backend_name; }

void Communicator::all_reduce(Buffer values, Reduce reduce, CudaStream stream) {
  parts_->run({.collective = Collective::all_reduce,
               .input = {values.data, values.count, values.dtype},
               .output = values,
               .reduce = reduce,
               .stream = stream});
}

void Communicator::broadcast(Buffer values, int root, CudaStream stream) {
  parts_->run({.collective = Collective::broadcast,
               .input = {values.data, values.count, values.dtype},
               .output = values,
               .root = root,
               .stream = stream});
}

void Communicator::all_gather(ConstBuffer mine, Buffer all, CudaStream stream) {
  parts_->run(
      {.collective = Collective::all_gather, .input = mine, .output = all, .stream = stream});
}

void Communicator::reduce_scatter(ConstBuffer all, Buffer mine, Reduce reduce, CudaStream stream) {
  parts_->run({.collective = Collective::reduce_scatter,
               .input = all,
               .output = mine,
               .reduce = reduce,
               .stream = stream});
}

void Communicator::barrier() { parts_->run({.collective = Collective::barrier}); }

void Communicator::synchronize() { parts_->synchronize(); }

}  // namespace rankwise
