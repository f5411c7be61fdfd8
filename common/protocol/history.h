#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/json_path.h"
#include "protocol/report.h"

/// What happened in a job's whole life, in bounded space. Times are seconds since 1970.
namespace rankwise::protocol {

/// It grows to cover every time at which it was seen.
struct Span {
  int number = 0;
  double from = 0, to = 0;

  bool operator==(const Span&) const = default;
};

/// A pod's time with one node rank, or with -1, its time after it gave that up.
struct Stay {
  std::string pod, machine;
  int node_rank = 0;
  double from = 0;
  std::optional<double> to;
  /// The end of what its ranks wrote.
  std::string output;

  bool operator==(const Stay&) const = default;
};

/// A failure, or the loss of a member.
struct Fault {
  int attempt = 0;
  std::string pod, reason;
  double time = 0;
  std::optional<int> rank, exit_code;
  std::string machine, output;

  bool operator==(const Fault&) const = default;
};

/// One of the operator's Events, which Kubernetes drops after an hour.
struct Remark {
  double time = 0;
  std::string reason, message;

  bool operator==(const Remark&) const = default;
};

struct History {
  /// Each list is in order, and has each of its items once.
  std::vector<Sample> samples;
  std::vector<Span> attempts;
  /// By set: until its pods were scheduled, at a start or a resume, and within a restart.
  std::vector<Span> queued, requeued;
  std::vector<Stay> stays;
  std::vector<Fault> faults;
  std::vector<Remark> remarks;
  /// Outputs were shortened to fit, or the oldest items dropped.
  bool is_abridged = false;

  /// Adds what is new, however often and in whatever order it is told. Samples are thinned out.
  void merge(const History& news);
  bool operator==(const History&) const = default;
};

/// Leaves room in what the API server stores, and in a page of 2 MB.
inline constexpr std::size_t kMaxHistoryBytes = 1'000'000;

/// The samples of a report, with the attempts that they belong to.
History history_of_samples(const std::vector<Sample>& samples);

/// Abridges it until its JSON has at most kMaxHistoryBytes, with `<`, `>` and `&` escaped.
void fit(History& history);
Json history_to_json(const History& history);
/// Throws ConfigError.
History history_from_json(const Json& json);

}  // namespace rankwise::protocol
