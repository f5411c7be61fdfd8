#include "kube/json.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "base/strformat.h"

namespace rankwise::kube {
namespace {

constexpr std::size_t kMaxDepth = 128;

/// Builds the value from the parser's events, with no tree in between.
class Builder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(const std::string& value) { return skipped_ > 0 || add(value); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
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

  Json take() { return std::move(result_); }

 private:
  struct Container {
    bool is_map;
    std::string key;
    Json::Map map;
    Json::List list;
  };

  bool at_managed_fields() const {
    return open_.size() >= 2 && open_.back().key == "managedFields" &&
           open_[open_.size() - 2].key == "metadata";
  }

  bool open(bool is_map) {
    if (skipped_ > 0 || at_managed_fields()) {
      ++skipped_;
    } else if (open_.size() < kMaxDepth) {
      open_.push_back({is_map});
    } else {
      throw ConfigError(strformat("JSON nests deeper than {}", kMaxDepth));
    }
    return true;
  }

  bool close() {
    if (skipped_ > 0) {
      --skipped_;
      return true;
    }
    Container& last = open_.back();
    Json value = last.is_map ? Json(std::move(last.map)) : Json(std::move(last.list));
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Json value) {
    if (skipped_ > 0) return true;
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (Container& last = open_.back(); last.is_map) {
      last.map.insert_or_assign(last.key, std::move(value));
    } else {
      last.list.push_back(std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
  std::size_t skipped_ = 0;
  Json result_;
};

}  // namespace

Json parse_object(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.take();
}

bool is_json(std::string_view text) {
  try {
    parse_object(text);
    return true;
  } catch (const ConfigError&) {
    return false;
  }
}

}  // namespace rankwise::kube
