#include "kube/informer.h"

#include <condition_variable>
#include <thread>

#include "base/log.h"
#include "kube/cache.h"
#include "kube/watcher.h"

namespace rankwise::kube {
namespace {

void follow(const Client& client, const Target& collection, const InformerOptions& options,
            Cache& cache, const std::stop_token& stop) {
  const WatchSource source{
      [&](const ObjectHandler& each) { return client.list(collection, options.selector, each); },
      [&](const std::string& version, const WatchHandler& each) {
        client.watch(collection, {options.selector, version, options.watch_timeout}, each);
      },
  };
  Watcher watcher(source, cache);
  try {
    while (pause(watcher.step(), stop)) {
    }
  } catch (const Stopped&) {
    log_debug("stopped following {}", collection.resource.plural);
  }
}

}  // namespace

struct UntypedInformer::State {
  Handlers handlers;
  /// By namespace; "" stands for all.
  std::map<std::string, Cache> caches;
  std::mutex mutex;
  std::condition_variable synced_changed;
  std::size_t synced = 0;
  std::vector<std::jthread> threads;

  template <class Read>
  std::vector<Value> gather(Read read) const {
    std::vector<Value> values;
    for (const auto& [ns, cache] : caches) {
      std::vector<Value> more = read(cache);
      values.insert(values.end(), std::move_iterator(more.begin()), std::move_iterator(more.end()));
    }
    return values;
  }
};

UntypedInformer::UntypedInformer(const Client& client, const InformerOptions& options,
                                 Handlers handlers)
    : state_(std::make_unique<State>()) {
  state_->handlers = std::move(handlers);
  const auto on_synced = [state = state_.get()] {
    const std::lock_guard lock(state->mutex);
    ++state->synced;
    state->synced_changed.notify_all();
  };
  for (const std::string& ns :
       options.namespaces.empty() ? std::vector<std::string>{""} : options.namespaces) {
    const auto name = strformat("{}{}{}", options.resource.plural, ns.empty() ? "" : " in ", ns);
    state_->caches.try_emplace(ns, name, state_->handlers, on_synced);
  }
  for (auto& entry : state_->caches) {
    state_->threads.emplace_back([client, options, &entry](const std::stop_token& stop) {
      follow(client.with_stop(stop), {options.resource, entry.first}, options, entry.second, stop);
    });
  }
}

UntypedInformer::~UntypedInformer() {
  // Handlers may still be reading this informer, so the threads end before any member does.
  for (std::jthread& thread : state_->threads) thread.request_stop();
  state_->threads.clear();
}

bool UntypedInformer::wait_until_synced(Deadline deadline) const {
  std::unique_lock lock(state_->mutex);
  return state_->synced_changed.wait_until(lock, deadline,
                                           [&] { return state_->synced == state_->caches.size(); });
}

std::string UntypedInformer::last_error() const {
  for (const auto& [ns, cache] : state_->caches) {
    if (std::string error = cache.last_error(); !error.empty()) return error;
  }
  return "";
}

std::size_t UntypedInformer::size() const {
  std::size_t total = 0;
  for (const auto& [ns, cache] : state_->caches) total += cache.size();
  return total;
}

void UntypedInformer::record_write(const Json& object) {
  auto found = state_->caches.find(text_at(object, "metadata", "namespace"));
  if (found == state_->caches.end()) found = state_->caches.find("");
  if (found != state_->caches.end()) found->second.record_write(object);
}

UntypedInformer::Value UntypedInformer::find(const std::string& uid) const {
  for (const auto& [ns, cache] : state_->caches) {
    if (Value value = cache.find(uid)) return value;
  }
  return nullptr;
}

std::vector<UntypedInformer::Value> UntypedInformer::in_group(const std::string& group) const {
  return state_->gather([&](const Cache& cache) { return cache.in_group(group); });
}

std::vector<UntypedInformer::Value> UntypedInformer::all() const {
  return state_->gather([](const Cache& cache) { return cache.all(); });
}

}  // namespace rankwise::kube
