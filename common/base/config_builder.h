#pragma once

#include <string>
#include <vector>

#include "base/strformat.h"
#include "rankwise/config.h"

namespace rankwise {

/// Builds a Config from the events of nlohmann's parsers, with no tree in between.
class ConfigBuilder {
 public:
  /// Given the keys of a container's parent and its own, says whether to leave it out.
  using Filter = bool (*)(std::string_view parent_key, std::string_view key);

  explicit ConfigBuilder(std::size_t max_depth, Filter is_unwanted = nullptr)
      : max_depth_(max_depth), is_unwanted_(is_unwanted) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(const std::string& value) { return skipped_ > 0 || add(value); }
  bool binary(const std::vector<std::uint8_t>&) { return false; }
  bool start_object(std::size_t) { return open(true); }
  bool start_array(std::size_t) { return open(false); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string& key) {
    if (skipped_ == 0) open_.back().key = key;
    return true;
  }
  bool parse_error(std::size_t, const std::string&, const std::exception& error) {
    throw ConfigError(strformat("not valid JSON: {:.200}", error.what()));
  }

  Config take() { return std::move(result_); }

 private:
  struct Container {
    bool is_map;
    std::string key;
    Config::Map map;
    Config::List list;
  };

  void check_depth() const {
    if (open_.size() > max_depth_)
      throw ConfigError(strformat("JSON nests deeper than {}", max_depth_));
  }

  bool open(bool is_map) {
    if (skipped_ > 0 || (is_unwanted_ != nullptr && open_.size() >= 2 &&
                         is_unwanted_(open_[open_.size() - 2].key, open_.back().key))) {
      ++skipped_;
    } else {
      check_depth();
      open_.push_back({is_map});
    }
    return true;
  }

  bool close() {
    if (skipped_ > 0) {
      --skipped_;
      return true;
    }
    Container& last = open_.back();
    Config value = last.is_map ? Config(std::move(last.map)) : Config(std::move(last.list));
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Config value) {
    if (skipped_ > 0) return true;
    check_depth();
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (Container& last = open_.back(); last.is_map) {
      last.map.insert_or_assign(last.key, std::move(value));
    } else {
      last.list.push_back(std::move(value));
    }
    return true;
  }

  std::size_t max_depth_;
  Filter is_unwanted_;
  std::vector<Container> open_;
  std::size_t skipped_ = 0;
  Config result_;
};

}  // namespace rankwise
