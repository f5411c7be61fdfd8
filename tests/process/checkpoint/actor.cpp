// Makes the calls that harness/actors.py sends, one line of JSON each, and answers in kind.
#include <algorithm>
#include <csignal>
#include <fstream>
#include <iostream>

#include "changes.h"
#include "rankwise/checkpoints.h"

namespace {

using namespace rankwise;

class Actor {
 public:
  Config act(const Config& order) {
    const auto verb = order.get<std::string>("verb");
    if (verb == "find") return describe(Checkpoints::find_latest(order.get<std::string>("at")));
    if (verb == "resume") return resume(order);
    if (verb == "save") return save(order);
    checkpoints_.emplace(order.get<std::string>("at"), CheckpointOptions{order.get<int>("keep")});
    checkpoints_->track(weights_, "weights");
    return nullptr;
  }

 private:
  static Config describe(const std::optional<Checkpoint>& found) {
    if (!found) return nullptr;
    int mark = 0;
    std::ifstream(found->path / "inner/mark") >> mark;
    return {{"step", found->step}, {"mark", mark}};
  }

  Config resume(const Config& order) {
    const auto step =
        order["step"].is_null() ? std::nullopt : std::optional(order.get<int>("step"));
    Config found = describe(checkpoints_->resume(step));
    if (!found.is_null() &&
        std::ranges::count(weights_, found.get<int>("mark")) != std::ssize(weights_)) {
      throw std::logic_error("the weights are not those of this save");
    }
    return found;
  }

  Config save(const Config& order) {
    const int mark = order.get<int>("mark");
    weights_.assign(order.get<int>("bytes") / sizeof(int), mark);
    test::before_each_change([left = order.get<int>("die_after")](auto&, auto&) mutable {
      return left-- == 0 && std::raise(SIGKILL) == 0;
    });
    const std::shared_ptr<void> disarm(nullptr, [](void*) { test::before_each_change(nullptr); });
    const auto write = [&](const std::filesystem::path& folder) {
      std::filesystem::create_directory(folder / "inner");
      std::ofstream(folder / "inner/mark") << mark;
    };
    return checkpoints_->save(order.get<int>("step"), write, {.pin = order.get<bool>("pin")})
        .location;
  }

  std::vector<int> weights_;
  std::optional<Checkpoints> checkpoints_;
};

}  // namespace

int main() {
  Actor actor;
  for (std::string line; std::getline(std::cin, line);) {
    Config answer;
    try {
      answer.set("result", actor.act(Config::parse(line)));
    } catch (const Error& error) {
      answer.set("error", error.what());
    }
    std::cout << answer.dump() << std::endl;
  }
}
