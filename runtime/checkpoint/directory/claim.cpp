#include "checkpoint/directory/claim.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <limits>
#include <sstream>

#include "base/environment.h"
#include "base/strformat.h"
#include "base/system.h"
#include "base/text.h"
#include "protocol/variables.h"
#include "state/core.h"

namespace rankwise::checkpoint {
namespace {

constexpr std::size_t kRetiredKeysKept = 64;

std::string first_line(const std::string& path) {
  const std::string text = read_small_file(path);
  return text.substr(0, text.find('\n'));
}

/// Tells a process from a later one with its id. Empty if it has exited.
std::string start_of(int process) {
  const std::string stat = read_small_file(strformat("/proc/{}/stat", process));
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string state, field;
  fields >> state;
  for (int number = 4; number <= 22; ++number) fields >> field;
  return state == "Z" || state == "X" ? "" : field;
}

void read_set(Claimant& claimant) {
  const std::optional<std::string> set = get_variable(protocol::kSet);
  if (!set) return;
  const std::string key = set->substr(0, set->find('/'));
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
  if (key.empty() || key == *set || !std::ranges::all_of(key, is_plain)) {
    throw ConfigError(
        strformat("{} must be \"<job key>/<set number>\", got \"{:.80}\"", protocol::kSet, *set));
  }
  claimant.job = get_variable(protocol::kJob).value_or("");
  claimant.job_key = key;
  claimant.term = parse_integer(protocol::kTerm, get_variable(protocol::kTerm).value_or("0"), 0,
                                std::numeric_limits<int>::max());
  claimant.set = parse_integer(strformat("the set number in {}", protocol::kSet),
                               set->substr(key.size() + 1), 0, std::numeric_limits<int>::max());
}

bool is_same_job(const Claimant& holder, const Claimant& claimant) {
  return claimant.is_in_kubernetes() &&
         (holder.job_key == claimant.job_key || holder.job.empty() || holder.job == claimant.job);
}

[[noreturn]] void throw_replaced(const std::string& how) {
  throw Error("these pods may no longer write checkpoints: " + how);
}

}  // namespace

Claimant Claimant::of_this_process(const std::string& location) {
  const Settings& settings = Core::get().settings;
  std::error_code ignored;
  // The user is part of it, because /proc may hide the processes of others.
  Claimant claimant{
      .launch = settings.identity.launch_id,
      .attempt = settings.attempt,
      .host = first_line("/proc/sys/kernel/hostname"),
      .process_space = strformat(
          "{} {} {}", first_line("/proc/sys/kernel/random/boot_id"),
          std::filesystem::read_symlink("/proc/self/ns/pid", ignored).native(), ::geteuid()),
      .process = ::getpid(),
      .process_start = start_of(::getpid()),
      .location = location,
      .writer = random_name()};
  read_set(claimant);
  return claimant;
}

bool Claimant::is_same_process(const Claimant& other) const {
  return process_space == other.process_space && process == other.process &&
         process_start == other.process_start;
}

bool Claimant::is_running() const { return start_of(process) == process_start; }

Config to_config(const Claimant& claimant) {
  return {{"job", claimant.job},
          {"job_key", claimant.job_key},
          {"set", claimant.set},
          {"term", claimant.term},
          {"launch", claimant.launch},
          {"host", claimant.host},
          {"process_space", claimant.process_space},
          {"process", claimant.process},
          {"process_start", claimant.process_start},
          {"location", claimant.location},
          {"writer", claimant.writer}};
}

Claimant claimant_from(const Config& json) {
  const auto text = [&](const char* key) { return json.get<std::string>(key); };
  return {.job = text("job"),
          .job_key = text("job_key"),
          .set = json.get<std::int64_t>("set"),
          .term = json.get<std::int64_t>("term", 0),
          .launch = text("launch"),
          .host = text("host"),
          .process_space = text("process_space"),
          .process = json.get<int>("process"),
          .process_start = text("process_start"),
          .location = text("location"),
          .writer = json.get("writer", "")};
}

Config to_config(const Claim& claim) {
  Config json = to_config(claim.holder);
  json.set("directory", claim.directory_id).set("retired_keys", claim.retired_keys);
  return json.set("nonce", claim.nonce);
}

Claim claim_from(const Config& json) {
  return {.holder = claimant_from(json),
          .directory_id = json.get<std::string>("directory"),
          .retired_keys = json.get<std::vector<std::string>>("retired_keys"),
          .nonce = json.get<std::string>("nonce")};
}

Claim next_claim(const std::optional<Claim>& last, const Claimant& claimant) {
  Claim claim = last.value_or(Claim{.directory_id = random_name()});
  if (claim.holder.is_in_kubernetes() && claim.holder.job_key != claimant.job_key) {
    claim.retired_keys.push_back(claim.holder.job_key);
  }
  if (claim.retired_keys.size() > kRetiredKeysKept)
    claim.retired_keys.erase(claim.retired_keys.begin());
  claim.holder = claimant;
  claim.nonce = random_name();
  return claim;
}

Succession judge(const Claim& claim, const Claimant& claimant) {
  const Claimant& holder = claim.holder;
  const bool is_other_process = !holder.is_same_process(claimant);
  if (!holder.is_in_kubernetes()) {
    const bool is_restart = claimant.attempt > 0 && claimant.launch == holder.launch;
    return {.needs_holder_gone = is_other_process, .is_immediate = is_other_process && is_restart};
  }
  if (!is_same_job(holder, claimant)) {
    refuse(claimant,
           strformat(
               "belongs to the TrainingJob {}. To hand it over for good, remove its "
               "folder _rankwise/owner",
               harmless_tail(holder.job.empty() ? "with UID " + holder.job_key + "..." : holder.job,
                             320)));
  }
  if (std::ranges::count(claim.retired_keys, claimant.job_key) > 0) {
    throw_replaced("their job was deleted and applied again");
  }
  if (holder.job_key != claimant.job_key || holder.set < claimant.set)
    return {.is_immediate = true};
  if (holder.set > claimant.set) {
    throw_replaced(strformat("set {} has replaced set {}", holder.set, claimant.set));
  }
  if (holder.term > claimant.term) {
    throw_replaced(strformat("the members of term {} have replaced those of term {}", holder.term,
                             claimant.term));
  }
  if (holder.term < claimant.term) return {.is_immediate = true};
  // A restart in place, or a program that a rank started, such as an evaluator.
  return {.needs_holder_gone = is_other_process && holder.process_space == claimant.process_space,
          .is_immediate = is_other_process};
}

void refuse(const Claimant& claimant, std::string_view why) {
  throw ConfigError(
      strformat("{} {}. To read its checkpoints, call find_latest; to train on from them, use a "
                "directory of your own with start_from",
                claimant.location, why));
}

}  // namespace rankwise::checkpoint
