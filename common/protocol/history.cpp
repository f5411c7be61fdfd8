#include "protocol/history.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "protocol/report_json.h"

namespace rankwise::protocol {

static void fields(Span& span, auto& field) {
  field("number", span.number)("from", span.from)("to", span.to);
}

static void fields(Stay& stay, auto& field) {
  field("pod", stay.pod)("machine", stay.machine)("nodeRank", stay.node_rank);
  field("from", stay.from)("to", stay.to).rare("output", stay.output);
}

static void fields(Fault& fault, auto& field) {
  field("attempt", fault.attempt)("pod", fault.pod)("reason", fault.reason)("time", fault.time);
  field("rank", fault.rank)("exitCode", fault.exit_code);
  field("machine", fault.machine).rare("output", fault.output);
}

static void fields(Remark& remark, auto& field) {
  field("time", remark.time)("reason", remark.reason)("message", remark.message);
}

static void fields(History& history, auto& field) {
  field("samples", history.samples)("attempts", history.attempts);
  field("queued", history.queued)("requeued", history.requeued)("stays", history.stays);
  field("faults", history.faults)("remarks", history.remarks).rare("abridged", history.is_abridged);
}

namespace {

constexpr std::size_t kMaxSamples = 1000;
constexpr std::size_t kMaxRemarks = 200;
constexpr std::size_t kWholeOutputs = 20;
constexpr std::size_t kShortestOutput = 48;

auto key(const Sample& sample) { return std::tie(sample.attempt, sample.time); }
auto key(const Span& span) { return span.number; }
auto key(const Stay& stay) { return std::tie(stay.pod, stay.node_rank); }
auto key(const Fault& fault) { return std::tie(fault.attempt, fault.pod, fault.reason); }
auto key(const Remark& remark) { return std::tie(remark.time, remark.reason, remark.message); }

void keep_longer(std::string& kept, const std::string& other) {
  if (other.size() > kept.size()) kept = other;
}

void update(Sample&, const Sample&) {}
void update(Remark&, const Remark&) {}
void update(Fault& fault, const Fault& news) { keep_longer(fault.output, news.output); }

void update(Span& span, const Span& news) {
  span.from = std::min(span.from, news.from);
  span.to = std::max(span.to, news.to);
}

void update(Stay& stay, const Stay& news) {
  stay.from = std::min(stay.from, news.from);
  if (!stay.to) stay.to = news.to;
  if (stay.machine.empty()) stay.machine = news.machine;
  keep_longer(stay.output, news.output);
}

template <class T>
void merge_items(std::vector<T>& items, const std::vector<T>& news) {
  for (const T& item : news) {
    const auto place =
        std::ranges::lower_bound(items, key(item), {}, [](const T& one) { return key(one); });
    if (place != items.end() && key(*place) == key(item)) {
      update(*place, item);
    } else {
      items.insert(place, item);
    }
  }
}

bool is_broken(const Sample& sample) { return sample.loss && !std::isfinite(*sample.loss); }

/// Keeps the last, and of each stretch of time the first, or the first whose loss is not finite.
/// Stretches are powers of two long, so what was thinned before is thinned no further.
void thin_out(std::vector<Sample>& samples) {
  for (double stretch = 1; samples.size() > kMaxSamples; stretch *= 2) {
    std::vector<Sample> kept;
    for (const Sample& sample : std::span(samples).first(samples.size() - 1)) {
      if (!sample.step) continue;
      if (kept.empty() ||
          std::floor(sample.time / stretch) != std::floor(kept.back().time / stretch)) {
        kept.push_back(sample);
      } else if (is_broken(sample) && !is_broken(kept.back())) {
        kept.back() = sample;
      }
    }
    kept.push_back(samples.back());
    samples = std::move(kept);
  }
}

std::size_t escaped_size(const History& history) {
  const std::string text = history_to_json(history).dump();
  const auto is_escaped = [](char letter) {
    return letter == '<' || letter == '>' || letter == '&';
  };
  return text.size() + 5 * static_cast<std::size_t>(std::ranges::count_if(text, is_escaped));
}

/// The latest of `times` but for `count`.
double before_last(std::vector<double> times, std::size_t count) {
  std::ranges::sort(times, std::greater());
  return count < times.size() ? times[count] : -1;
}

void shorten_outputs(History& history, std::size_t bytes) {
  const std::size_t old = history.faults.size() - std::min(history.faults.size(), kWholeOutputs);
  for (Fault& fault : std::span(history.faults).first(old))
    fault.output = harmless_tail(fault.output, bytes);
  std::vector<double> ends;
  ends.reserve(history.stays.size());
  for (const Stay& stay : history.stays) ends.push_back(stay.to.value_or(0));
  const double limit = before_last(std::move(ends), bytes > kShortestOutput ? kWholeOutputs : 0);
  for (Stay& stay : history.stays) {
    if (stay.to.value_or(0) <= limit)
      stay.output = harmless_tail(stay.output, bytes > kShortestOutput ? bytes / 2 : 0);
  }
}

template <class T>
void drop_first_tenth(std::vector<T>& items) {
  items.erase(items.begin(), items.begin() + (std::ssize(items) + 9) / 10);
}

/// Of the longest list. Stays are in the order of their names, and the oldest of them go.
void drop_oldest(History& history) {
  const auto lists = {&history.attempts, &history.queued, &history.requeued};
  std::vector<Span>& spans = *std::ranges::max(lists, {}, [](auto* list) { return list->size(); });
  const std::size_t longest = std::max({history.stays.size(), history.faults.size(), spans.size()});
  if (longest == 0) {
    history.remarks.clear();
    history.samples.clear();
  } else if (history.stays.size() == longest) {
    std::vector<Stay> by_age = std::exchange(history.stays, {});
    std::ranges::sort(by_age, {}, &Stay::from);
    drop_first_tenth(by_age);
    merge_items(history.stays, by_age);
  } else if (history.faults.size() == longest) {
    drop_first_tenth(history.faults);
  } else {
    drop_first_tenth(spans);
  }
}

}  // namespace

void History::merge(const History& news) {
  merge_items(samples, news.samples);
  thin_out(samples);
  merge_items(attempts, news.attempts);
  merge_items(queued, news.queued);
  merge_items(requeued, news.requeued);
  merge_items(stays, news.stays);
  merge_items(faults, news.faults);
  merge_items(remarks, news.remarks);
  if (remarks.size() > kMaxRemarks) remarks.erase(remarks.begin(), remarks.end() - kMaxRemarks);
  is_abridged = is_abridged || news.is_abridged;
}

History history_of_samples(const std::vector<Sample>& samples) {
  History history;
  merge_items(history.samples, samples);
  for (const Sample& sample : samples)
    merge_items(history.attempts, {{sample.attempt, sample.time, sample.time}});
  return history;
}

void fit(History& history) {
  for (std::size_t bytes = kMaxLogTailBytes; escaped_size(history) > kMaxHistoryBytes;) {
    history.is_abridged = true;
    bytes = bytes * 3 / 4;
    if (bytes >= kShortestOutput * 3 / 4) {
      shorten_outputs(history, bytes);
    } else {
      drop_oldest(history);
    }
  }
}

Json history_to_json(const History& history) { return write_json(history); }

History history_from_json(const Json& json) {
  History stored, ordered;
  read_json(json, stored);
  ordered.merge(stored);
  return ordered;
}

}  // namespace rankwise::protocol
