#include "data/workers/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/eventfd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <limits>
#include <map>
#include <thread>

#include "base/environment.h"
#include "base/log.h"
#include "data/describe.h"
#include "data/workers/commands.h"
#include "data/workers/descriptors.h"
#include "data/workers/slot_writer.h"
#include "net/channel.h"
#include "state/rendezvous.h"

namespace rankwise::data {
namespace {

bool this_is_a_worker = false;

/// What a worker holds for one loader.
struct Client {
  int worker_index = 0;
  int worker_count = 0;
  Recipe recipe;
  Fd doorbell;
  std::unique_ptr<Producer> producer;
  std::vector<std::unique_ptr<SlotWriter>> slots;
};

class Server {
 public:
  Server(const WorkerEnds& ends, ForeignOpener open_foreign)
      : open_foreign_(std::move(open_foreign)),
        commands_(Fd(ends.commands), std::numeric_limits<std::uint32_t>::max()),
        descriptors_(ends.descriptors) {}

  [[noreturn]] void run() {
    while (true) {
      const std::string message = commands_.receive();
      for (Decoder decoder(message); !decoder.empty();) obey(decoder);
    }
  }

 private:
  void obey(Decoder& decoder) {
    const auto command = decoder.read<Command>();
    const auto id = decoder.read<std::uint64_t>();
    switch (command) {
      case Command::open: open(clients_[id], decoder); break;
      case Command::add_slot:
        clients_.at(id).slots.push_back(
            std::make_unique<SlotWriter>(receive_descriptor(descriptors_)));
        break;
      case Command::produce: produce(clients_.at(id), decoder); break;
      case Command::close: clients_.erase(id); break;
    }
  }

  void open(Client& client, Decoder& decoder) {
    client.worker_index = decoder.read<int>();
    client.worker_count = decoder.read<int>();
    client.recipe.native = decoder.read<std::string>();
    client.doorbell = receive_descriptor(descriptors_);
    if (client.recipe.native.empty()) client.recipe.foreign = receive_descriptor(descriptors_);
  }

  void produce(Client& client, Decoder& decoder) {
    SlotWriter& slot = *client.slots.at(decoder.read<std::size_t>());
    const auto ticket = decoder.read<std::uint64_t>();
    const Task task{.seed = decoder.read<std::uint64_t>(),
                    .epoch = decoder.read<std::uint64_t>(),
                    .indices = decoder.read<std::vector<std::uint64_t>>(),
                    .details = decoder.read<std::string>(),
                    .blend_turn = decoder.read<std::uint64_t>()};
    if (slot.begin(ticket) && fill(client, task, slot)) ::eventfd_write(client.doorbell.get(), 1);
  }

  bool fill(Client& client, const Task& task, SlotWriter& slot) {
    try {
      producer_of(client).produce(task, slot.current_sample(), slot);
      std::fflush(stdout);  // a worker ends by SIGKILL
      return slot.finish();
    } catch (...) {
      std::fflush(stdout);
      return slot.fail(describe_current_exception());
    }
  }

  // Constructed for a task, so that a failure has a slot to be reported in.
  Producer& producer_of(Client& client) {
    if (client.producer) return *client.producer;
    try {
      client.producer =
          client.recipe.foreign
              ? open_foreign_(client.recipe.foreign, client.worker_index, client.worker_count)
              : open_native(client.recipe);
    } catch (...) {
      throw DataError(strformat("worker {} cannot set up the dataset: {}", client.worker_index,
                                describe_current_exception()));
    }
    return *client.producer;
  }

  ForeignOpener open_foreign_;
  Channel commands_;
  Fd descriptors_;
  std::map<std::uint64_t, Client> clients_;
};

// A rank that is told to stop still needs batches until it has saved. Unlike SIG_IGN, a handler
// does not pass to the programs that a dataset starts.
void outlast_stop_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
}

// On a thread, because a sample may never return. The socket alone is not enough: a fork of the
// parent can hold it open.
void end_with_parent(const WorkerEnds& ends) {
  std::thread([ends] {
    std::array<pollfd, 2> signs{
        {{.fd = ends.commands, .events = POLLRDHUP}, {.fd = ends.parent, .events = POLLIN}}};
    while (::poll(signs.data(), signs.size(), -1) <= 0) {
    }
    ::_exit(0);
  }).detach();
}

// glibc gives a batch's samples back to the kernel as they are freed, and faulting that memory in
// again for the next batch takes longer than making most samples.
void keep_freed_memory() {
  if (get_variable("MALLOC_TRIM_THRESHOLD_") || get_variable("MALLOC_MMAP_THRESHOLD_")) return;
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 512 << 20);
}

void become_worker(const WorkerEnds& ends) {
  this_is_a_worker = true;
  outlast_stop_signals();
  end_with_parent(ends);
  mark_as_helper_process();
  keep_freed_memory();
  set_interrupt_check(nullptr);  // it would wake an idle worker
  for (const int fd : {ends.commands, ends.descriptors, ends.parent}) {
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
}

}  // namespace

bool is_worker() { return this_is_a_worker; }

void serve_batches(const WorkerEnds& ends, const ForeignOpener& open_foreign) {
  become_worker(ends);
  Server server(ends, open_foreign);
  try {
    server.run();
  } catch (const PeerError&) {
    ::_exit(0);
  } catch (const std::exception& error) {
    log_error("a loader's worker failed: {}", error.what());
    ::_exit(1);
  }
}

}  // namespace rankwise::data
