#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <map>

#include "base/environment.h"
#include "base/strformat.h"
#include "comm/backend.h"
#include "comm/reduction.h"
#include "comm/sigpipe.h"
#include "state/rendezvous.h"

namespace rankwise::comm {
namespace {

// Gloo's own algorithms use small prefixes.
constexpr std::uint8_t kAgreementSlot = 0x70;
constexpr std::uint8_t kReduceScatterSlot = 0x71;
// Gloo's bcube sends far fewer messages than its ring, but needs a second copy of the data.
constexpr std::size_t kMaxBcubeBytes = 2 << 20;

// While connecting, all members publish the same number of keys and read only after publishing, so
// each `set` can be an all-gather.
class GatheringStore : public gloo::rendezvous::Store {
 public:
  GatheringStore(Group group, Seconds timeout) : group_(std::move(group)), timeout_(timeout) {}

  void set(const std::string& key, const std::vector<char>& value) override {
    const std::string mine = key + '\0' + std::string(value.begin(), value.end());
    for (const std::string& entry : exchange("Communicator", group_.members, mine, timeout_)) {
      const auto end_of_key = std::ranges::find(entry, '\0');
      if (end_of_key == entry.end()) throw Error("a rank sent an address that is not Gloo's");
      values_[{entry.begin(), end_of_key}].assign(end_of_key + 1, entry.end());
    }
  }
  std::vector<char> get(const std::string& key) override { return values_.at(key); }
  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  Group group_;
  Seconds timeout_;
  std::map<std::string, std::vector<char>> values_;
};

// Gloo has taken the store by pointer since 2025.
void connect(auto& context, const auto& store, std::shared_ptr<gloo::transport::Device> device) {
  if constexpr (requires { context.connectFullMesh(store, device); }) {
    context.connectFullMesh(store, device);
  } else {
    context.connectFullMesh(*store, device);
  }
}

std::shared_ptr<gloo::transport::Device> open_device() {
  gloo::transport::tcp::attr address;
  address.hostname = own_address();
  if (const auto name = get_variable("GLOO_SOCKET_IFNAME")) {
    address.iface = name->substr(0, name->find(','));
  }
  // Gloo's I/O thread spins while a caller holds a connection's lock. As a batch thread it cannot
  // preempt that caller and then spin through a whole time slice. It inherits this one's policy.
  const auto create = [&] {
    const sched_param no_priority{};
    if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
    return gloo::transport::tcp::CreateDevice(address);
  };
  return std::async(std::launch::async, create).get();
}

// Gloo hands milliseconds to poll as an int, and takes 0 for "no timeout".
std::chrono::milliseconds gloo_timeout(Seconds timeout) {
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp(timeout, Seconds(0.001), Seconds(2e6)));
}

template <class T>
void set_output(gloo::AllreduceOptions& options, Buffer values) {
  options.setOutput(static_cast<T*>(values.data), values.count);
}

class GlooBackend final : public Backend {
 public:
  GlooBackend(Group group, Seconds timeout) : group_(std::move(group)), timeout_(timeout) {
    translating_errors("connecting", [&] {
      const auto context = std::make_shared<gloo::rendezvous::Context>(group_.rank, group_.size());
      context->setTimeout(gloo_timeout(timeout));
      connect(*context, std::make_shared<GatheringStore>(group_, timeout), open_device());
      context_ = context;
      // Gloo fails a member that is still connecting if another is already done and closes.
      barrier();
    });
  }

  void set_timeout(Seconds timeout) override {
    timeout_ = timeout;
    context_->setTimeout(gloo_timeout(timeout));
  }

  void run(const Call& call) override {
    const std::string description = describe(call);
    if (call.on_device) {
      throw ConfigError(description + ": the gloo back end takes only host memory; use nccl");
    }
    tag_ = static_cast<std::uint32_t>(std::hash<std::string>()(description));
    translating_errors(description, [&] {
      check_agreement(description);
      if (call.collective == Collective::barrier) return barrier();
      if (call.input.count == 0) return;
      if (call.collective == Collective::all_reduce) all_reduce(call);
      if (call.collective == Collective::broadcast) broadcast(call);
      if (call.collective == Collective::all_gather) all_gather(call);
      if (call.collective == Collective::reduce_scatter) reduce_scatter(call);
      if (call.reduce == Reduce::mean) divide(call.output, group_.size());
    });
  }

  void synchronize() override {}

 private:
  template <class Action>
  void translating_errors(const std::string& what, Action action) {
    const SigpipeBlock block;
    try {
      action();
    } catch (const gloo::IoException& error) {
      const std::string where =
          awaited_ < 0 ? what : strformat("{} with rank {}", what, group_.members[awaited_]);
      const std::string_view text = error.what();
      if (text.find("Timed out") != text.npos || text.find("timeout") != text.npos) {
        throw TimeoutError(strformat("gloo: {} timed out after {} s", where, timeout_.count()));
      }
      throw PeerError(strformat("gloo: {} failed because a rank is gone: {}", where, text));
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw Error(strformat("gloo: {} failed: {}", what, error.what()));
    }
  }

  int member_at(int distance) const {
    return (group_.rank + distance + group_.size()) % group_.size();
  }

  // Sends to the member `distance` ahead, and receives from the one as far behind.
  void shift(int distance, gloo::Slot slot, const void* out, void* in, std::size_t bytes) {
    const auto sending = context_->createUnboundBuffer(const_cast<void*>(out), bytes);
    const auto receiving = context_->createUnboundBuffer(in, bytes);
    receiving->recv(awaited_ = member_at(-distance), slot);
    sending->send(awaited_ = member_at(distance), slot);
    awaited_ = member_at(-distance);
    receiving->waitRecv(context_->getTimeout());
    awaited_ = member_at(distance);
    sending->waitSend(context_->getTimeout());
    awaited_ = -1;
  }

  // Given unequal sizes, Gloo aborts the process or mixes up the data. One message around the ring
  // finds any difference, and the tag keeps members that differ apart until one has.
  void check_agreement(const std::string& description) {
    if (group_.size() == 1) return;
    std::array<char, 96> mine{};
    std::array<char, 96> theirs{};
    description.copy(mine.data(), mine.size() - 1);
    shift(1, gloo::Slot::build(kAgreementSlot, 0), mine.data(), theirs.data(), mine.size());
    if (mine == theirs) return;
    theirs.back() = '\0';
    throw Error(strformat("gloo: rank {} called {}, but rank {} called {}",
                          group_.members[group_.rank], description, group_.members[member_at(-1)],
                          theirs.data()));
  }

  void barrier() {
    gloo::BarrierOptions options(context_);
    options.setTag(tag_);
    gloo::barrier(options);
  }

  void all_reduce(const Call& call) {
    gloo::AllreduceOptions options(context_);
    options.setTag(tag_);
    if (call.output.bytes() <= kMaxBcubeBytes) {
      options.setAlgorithm(gloo::AllreduceOptions::Algorithm::BCUBE);
    }
    // Gloo needs only the size of an element.
    const std::size_t size = size_of(call.output.dtype);
    if (size == 1) set_output<std::uint8_t>(options, call.output);
    if (size == 2) set_output<std::uint16_t>(options, call.output);
    if (size == 4) set_output<std::uint32_t>(options, call.output);
    if (size == 8) set_output<std::uint64_t>(options, call.output);
    options.setReduceFunction([&](void* out, const void* a, const void* b, std::size_t count) {
      combine(call.output.dtype, call.reduce, out, a, b, count);
    });
    gloo::allreduce(options);
  }

  void broadcast(const Call& call) {
    gloo::BroadcastOptions options(context_);
    options.setTag(tag_);
    options.setRoot(call.root);
    options.setOutput(static_cast<char*>(call.output.data), call.output.bytes());
    gloo::broadcast(options);
  }

  void all_gather(const Call& call) {
    char* all = static_cast<char*>(call.output.data);
    std::memmove(all + group_.rank * call.input.bytes(), call.input.data, call.input.bytes());
    gloo::AllgatherOptions options(context_);
    options.setTag(tag_);
    options.setOutput(all, call.output.bytes());
    gloo::allgather(options);
  }

  // Gloo's own reduce-scatter overwrites its input and knows few types.
  void reduce_scatter(const Call& call) {
    const std::size_t bytes = call.output.bytes();
    const auto part = [&](int member) {
      return static_cast<const char*>(call.input.data) + member * bytes;
    };
    std::memmove(call.output.data, part(group_.rank), bytes);
    const auto received = std::make_unique_for_overwrite<char[]>(bytes);
    for (int distance = 1; distance < group_.size(); ++distance) {
      shift(distance, gloo::Slot::build(kReduceScatterSlot, tag_), part(member_at(distance)),
            received.get(), bytes);
      combine(call.output.dtype, call.reduce, call.output.data, call.output.data, received.get(),
              call.output.count);
    }
  }

  Group group_;
  Seconds timeout_;
  std::shared_ptr<gloo::Context> context_;
  std::uint32_t tag_ = 0;
  // The member that an error would be about, where that is known.
  int awaited_ = -1;
};

}  // namespace

std::unique_ptr<Backend> connect_gloo(const Group& group, Seconds timeout) {
  return std::make_unique<GlooBackend>(group, timeout);
}

}  // namespace rankwise::comm
