#include "data/order/loader_state.h"

#include "data/limits.h"

namespace rankwise::data {
namespace {

constexpr int kStateVersion = 2;

void require_same(const char* key, const Config& stored, const Config& ours,
                  const char* advice = "") {
  if (stored.at(key) != ours.at(key)) {
    throw ConfigError(strformat("its {} is {:.80}, but this loader's is {}{}", key,
                                stored.at(key).dump(), ours.at(key).dump(), advice));
  }
}

std::uint64_t read_count(const Config& state, const char* key) {
  return require_between<std::uint64_t>(key, state.get<std::uint64_t>(key), 0, kMaxCount);
}

void require_fit(const Config& stored, const OrderIdentity& identity) {
  const Config ours = encode({.seed = identity.seed.value_or(0)}, identity);
  require_same("dataset_size", stored, ours, "; load it while the dataset is as it was then");
  require_same("shuffle", stored, ours);
  if (identity.seed) require_same("seed", stored, ours);
  const bool has_files = stored.contains("files") && ours.contains("files");
  if (has_files && stored["files"] != ours["files"] && read_count(stored, "samples") > 0) {
    throw ConfigError(
        "it is from the middle of an epoch over other files, or over these in another order; list "
        "them as they were then, or set its samples to 0 to begin that epoch again");
  }
}

}  // namespace

Config encode(const LoaderState& state, const OrderIdentity& identity) {
  Config stored{{"version", kStateVersion},
                {"epoch", state.position.epoch},
                {"samples", state.position.samples},
                {"dataset_size", identity.dataset_size ? Config(*identity.dataset_size) : Config()},
                {"seed", state.seed},
                {"shuffle", identity.shuffle}};
  if (identity.files != 0) stored.set("files", strformat("{:016x}", identity.files));
  if (!state.position.progress.is_null()) stored.set("progress", state.position.progress);
  if (state.upgraded_in) stored.set("upgraded_in", *state.upgraded_in);
  return stored;
}

LoaderState decode_loader_state(const Config& stored, const OrderIdentity& identity) try {
  const int version = stored.get<int>("version");
  if (version != 1 && version != kStateVersion) {
    throw ConfigError(strformat("its version is {}, and this release reads 1 and 2", version));
  }
  require_fit(stored, identity);
  LoaderState state{{read_count(stored, "epoch"), read_count(stored, "samples"),
                     stored.get("progress", Config())},
                    stored.get<std::uint64_t>("seed")};
  if (stored.contains("upgraded_in")) state.upgraded_in = read_count(stored, "upgraded_in");
  if (version == 1) state.upgraded_in = state.position.epoch;
  if (stored.contains("iterators")) {
    state.position.progress = {{"iterators", stored.get<int>("iterators")}};
  }
  return state;
} catch (const ConfigError& error) {
  throw ConfigError(strformat("cannot load this loader state: {}", error.what()));
}

}  // namespace rankwise::data
