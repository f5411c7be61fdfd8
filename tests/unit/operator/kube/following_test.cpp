// The watcher, the cache and the work queue: what stands between the server and a controller.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <random>
#include <thread>

#include "kube/batches.h"
#include "kube/cache.h"
#include "kube/framing.h"
#include "kube/work_queue.h"
#include "support/errors.h"

namespace rankwise::kube {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Json object_at(int uid, std::size_t version) {
  return {{"metadata",
           Json{{"uid", std::to_string(uid)}, {"resourceVersion", std::to_string(version)}}}};
}

/// A cache of (uid, version), and the picture that its `changed` calls paint.
struct Follower {
  using Value = std::pair<int, std::size_t>;
  static const Value& of(const void* value) { return *static_cast<const Value*>(value); }

  std::map<int, std::size_t> cached() const {
    std::map<int, std::size_t> versions;
    for (const auto& value : cache.all()) versions.insert(of(value.get()));
    return versions;
  }

  std::map<int, std::size_t> told;
  UntypedInformer::Handlers handlers{
      [](const Json& object) {
        return std::make_shared<const Value>(
            std::stoi(text_at(object, "metadata", "uid")),
            std::stoul(text_at(object, "metadata", "resourceVersion")));
      },
      [](const void* value) { return std::to_string(of(value).first % 2); },
      [this](const void* before, const void* after) {
        if (before != nullptr) told.erase(of(before).first);
        if (after != nullptr) {
          EXPECT_TRUE(told.insert(of(after)).second) << "added twice";
        }
      }};
  Cache cache{"things", handlers, nullptr};
};

/// A server, with a watch and answers to our writes that arrive whenever they like.
class History {
 public:
  explicit History(unsigned seed) : random_(seed) {}

  void step() {
    switch (random_() % 6) {
      case 0:
      case 1: return write();
      case 2: return answer();
      case 3: return listing_ ? end_list() : deliver();
      case 4: return listing_ ? write() : deliver();
      default: return random_() % 8 == 0 ? begin_list() : answer();
    }
  }

  void check() const {
    const auto cached = follower_.cached();
    for (const auto& [uid, version] : recorded_) {
      ASSERT_GE(cached.contains(uid) ? cached.at(uid) : 0, stored_.contains(uid) ? version : 0)
          << uid;
    }
    for (const auto& [uid, version] : cached) {
      ASSERT_FALSE(deleted_at_.contains(uid) && deleted_at_.at(uid) <= delivered_)
          << uid << " is back";
    }
    ASSERT_EQ(follower_.cache.in_group("0").size() + follower_.cache.in_group("1").size(),
              cached.size());
  }

  void settle() {
    if (listing_) end_list();
    while (delivered_ < events_.size()) deliver();
    while (!answers_.empty()) answer();
    EXPECT_EQ(follower_.cached(), stored_);
    EXPECT_EQ(follower_.told, stored_);
  }

 private:
  void write() {
    const std::size_t version = events_.size() + 1;
    const bool creates = stored_.empty() || random_() % 3 == 0;
    const int uid =
        creates ? static_cast<int>(version)
                : std::next(stored_.begin(), static_cast<int>(random_() % stored_.size()))->first;
    events_.push_back(uid);
    stored_[uid] = version;
    if (!creates && random_() % 3 == 0) deleted_at_[uid] = version, stored_.erase(uid);
    if (random_() % 2 == 0) answers_.push_back(version);
  }

  void answer() {
    if (answers_.empty()) return;
    std::swap(answers_[random_() % answers_.size()], answers_.back());
    const std::size_t version = answers_.back();
    answers_.pop_back();
    const int uid = events_[version - 1];
    follower_.cache.record_write(object_at(uid, version));
    recorded_[uid] = std::max(recorded_[uid], version);
  }

  void deliver() {
    if (delivered_ == events_.size()) return;
    const int uid = events_[delivered_++];
    follower_.cache.changed(object_at(uid, delivered_),
                            deleted_at_.contains(uid) && deleted_at_[uid] == delivered_);
  }

  void begin_list() {
    follower_.cache.list_began();
    listing_ = events_.size();
    for (const auto& [uid, version] : stored_) follower_.cache.listed(object_at(uid, version));
  }

  void end_list() {
    delivered_ = *std::exchange(listing_, std::nullopt);
    follower_.cache.list_ended(std::to_string(delivered_));
  }

  std::mt19937 random_;
  Follower follower_;
  /// The UID that each version touched.
  std::vector<int> events_;
  std::map<int, std::size_t> stored_, deleted_at_, recorded_;
  std::vector<std::size_t> answers_;
  std::size_t delivered_ = 0;
  std::optional<std::size_t> listing_;
};

TEST(Cache, IsNeverOlderThanOurWritesAndNeverRevivesAnObject) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    History history(seed);
    for (int step = 0; step < 100; ++step) history.step(), history.check();
    history.settle();
  }
}

TEST(Cache, FollowsAServerThatWasRestoredFromABackup) {
  Follower follower;
  follower.cache.changed(object_at(1, 50), false);
  follower.cache.record_write(object_at(2, 60));
  follower.cache.list_began();
  follower.cache.listed(object_at(1, 5));
  follower.cache.list_ended("7");
  EXPECT_THAT(follower.cached(), ElementsAre(std::pair(1, 5)));
}

class WatcherTest : public testing::Test {
 protected:
  Clock::duration step_with(std::function<void(const WatchHandler&)> stream) {
    stream_ = std::move(stream);
    return watcher_.step();
  }
  Clock::duration step_failing(int code, const char* message = "no",
                               std::chrono::seconds wait = 0s) {
    return step_with([&](const WatchHandler&) { throw ApiError(code, "", message, wait); });
  }

  std::vector<std::string> calls_;
  std::function<void(const WatchHandler&)> stream_;
  Follower follower_;
  Watcher watcher_{{[this](const ObjectHandler&) { return calls_.emplace_back("list"), "10"; },
                    [this](const std::string& version, const WatchHandler& each) {
                      calls_.push_back(version);
                      stream_(each);
                    }},
                   follower_.cache};
};

TEST_F(WatcherTest, ListsAgainOnlyWhenTheVersionIsUnknown) {
  watcher_.step();
  EXPECT_EQ(step_with([](const WatchHandler& each) { each("BOOKMARK", object_at(1, 20)); }), 0s);
  EXPECT_EQ(follower_.cache.size(), 0);
  step_with([](const WatchHandler& each) {
    each("ADDED", object_at(1, 21));
    throw TransportError("cut");
  });
  EXPECT_EQ(follower_.cache.last_error(), "cut");
  step_failing(500);
  step_failing(410);
  watcher_.step();
  EXPECT_EQ(follower_.cache.size(), 0);
  step_failing(504, "Timeout: Too large resource version: 10, current: 3");
  watcher_.step();
  EXPECT_THAT(calls_, ElementsAre("list", "10", "20", "21", "21", "list", "10", "list"));
}

TEST_F(WatcherTest, BacksOffWithJitterUntilAWatchIsOfUse) {
  watcher_.step();
  const auto first = step_with([](const WatchHandler&) {});
  EXPECT_GT(first, 0s);
  std::set<Clock::duration> delays;
  for (int i = 0; i < 100; ++i) delays.insert(step_failing(500));
  EXPECT_GT(delays.size(), 50);
  EXPECT_THAT(*delays.rbegin(), testing::AllOf(testing::Gt(5s), testing::Le(10s)));
  EXPECT_EQ(step_failing(429, "busy", 60s), 60s);
  step_with([](const WatchHandler& each) { each("ADDED", object_at(1, 21)); });
  EXPECT_LT(step_failing(500), 1s);
}

TEST_F(WatcherTest, TellsOfADenialOnlyWhenItLasts) {
  std::vector<std::string> denials;
  follower_.handlers.denied = [&](const std::string& reason) { denials.push_back(reason); };
  watcher_.step();
  for (int i = 0; i < 4; ++i) step_failing(403, "starting");
  for (int i = 0; i < 10; ++i) step_failing(500);
  for (int i = 0; i < 4; ++i) step_failing(403, "starting");
  step_with([](const WatchHandler&) {});
  for (int i = 0; i < 10; ++i) step_failing(403, "forbidden");
  EXPECT_THAT(denials, ElementsAre("forbidden"));
}

TEST(WorkQueue, HoldsAKeyOnceAndGivesItToOneWorker) {
  WorkQueue queue;
  for (const char* key : {"a", "b", "a"}) queue.add(key);
  EXPECT_EQ(queue.take({}), "a");
  queue.add("a");
  EXPECT_EQ(queue.take({}), "b");
  EXPECT_EQ(queue.depth(), 0);
  queue.done("b");
  queue.done("a");
  EXPECT_EQ(queue.depth(), 1);
  EXPECT_EQ(queue.take({}), "a");
}

TEST(WorkQueue, TheEarliestDelayCountsAndForgetCancelsIt) {
  WorkQueue queue({20ms, 1h});
  const Deadline start = Clock::now();
  queue.add_after("cancelled", 1ms);
  queue.forget("cancelled");
  queue.retry("refused", 1h);
  for (const Clock::duration delay : {1000000ms, 10ms, 2000000ms}) queue.add_after("a", delay);
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(queue.take({}), "a");
    queue.retry("a");
    queue.done("a");
  }
  EXPECT_GE(Clock::now() - start, 10ms + (20ms + 40ms + 80ms) * 3 / 4);
}

TEST(WorkQueue, LosesNoWakeUpAndSharesNoKeyAmongWorkers) {
  WorkQueue queue;
  std::array<std::atomic<int>, 8> holders{}, rounds{};
  std::latch finished(holders.size());
  const auto work = [&](const std::stop_token& stop) {
    while (const auto key = queue.take(stop)) {
      const int index = std::stoi(*key);
      EXPECT_EQ(++holders.at(index), 1);
      const int round = ++rounds.at(index);
      if (round < 200) round % 3 == 0 ? queue.add_after(*key, 100us) : queue.add(*key);
      if (round == 200) finished.count_down();
      --holders.at(index);
      queue.done(*key);
    }
  };
  const std::array workers{std::jthread(work), std::jthread(work), std::jthread(work)};
  for (std::size_t i = 0; i < holders.size(); ++i) queue.add_after(std::to_string(i), 1ms);
  finished.wait();
}

TEST(GrowingBatches, ARefusalCostsOneRequest) {
  int calls = 0;
  const auto refuse = [&](std::size_t) { throw Error("quota " + std::to_string(++calls)); };
  EXPECT_EQ(test::error_of([&] { run_in_growing_batches(100, 8, refuse); }), "quota 1");
}

TEST(GrowingBatches, ReachesItsParallelismAndRunsEachTaskOnce) {
  std::vector<std::atomic<int>> runs(100);
  std::atomic<int> in_flight = 0;
  std::latch all_together(4);
  run_in_growing_batches(runs.size(), 4, [&](std::size_t i) {
    EXPECT_LE(++in_flight, i == 0 ? 1 : 4);
    if (i >= 50 && i < 54) all_together.arrive_and_wait();
    ++runs[i];
    --in_flight;
  });
  for (const auto& count : runs) EXPECT_EQ(count, 1);
}

TEST(ListSplitter, FindsTheItemsWhereverTheChunksEnd) {
  const std::string_view list =
      R"({"items":[{"a":"]}\\"}, {"b":[{"c":"\"{"}]}],"metadata":{"x":"["}})";
  for (std::size_t size = 1; size <= list.size(); ++size) {
    std::vector<std::string> items;
    ListSplitter splitter([&](std::string_view item) { items.emplace_back(item); });
    for (std::size_t at = 0; at < list.size(); at += size) splitter.feed(list.substr(at, size));
    EXPECT_THAT(items, ElementsAre(R"({"a":"]}\\"})", R"({"b":[{"c":"\"{"}]})"));
    EXPECT_EQ(splitter.envelope(), R"({"items":[],"metadata":{"x":"["}})");
  }
}

}  // namespace
}  // namespace rankwise::kube
