#include "cli/manifest/schema.h"

#include <regex.h>
#include <utf8.h>

#include <algorithm>

#include "base/strformat.h"
#include "cli/manifest/suggest.h"
#include "job/json.h"
#include "kube/yaml/scalar.h"

namespace rankwise::cli {
namespace {

constexpr std::size_t kMaxProblems = 50;

bool has_type(const Json& value, const std::string& type) {
  if (type == "object") return value.is_map();
  if (type == "array") return value.is_list();
  if (type == "string") return value.is_string();
  if (type == "boolean") return value.is_bool();
  if (type == "number") return value.is_number();
  if (type == "integer") return job::long_of(value).has_value();
  return has_type(value, "integer") || value.is_string();
}

std::string_view name_of_type(const std::string& type) {
  if (type == "object") return "a mapping";
  if (type == "array") return "a list";
  if (type == "string") return "text";
  if (type == "boolean") return "true or false";
  if (type == "number") return "a number";
  return type == "integer" ? "a whole number" : "a whole number or text";
}

std::string shown(const Json& value) {
  if (value.is_map()) return "a mapping";
  if (value.is_list()) return "a list";
  return value.is_null() ? "empty" : strformat("{:.60}", value.dump());
}

class Checker {
 public:
  explicit Checker(const Manifest& manifest) : manifest_(manifest) {}

  std::vector<job::Problem> run() {
    check(manifest_.object, job_schema(), "");
    return std::move(problems_);
  }

 private:
  void check(const Json& value, const Json& schema, const std::string& path) {
    const std::string type = text_at(schema, "type");
    if (problems_.size() >= kMaxProblems) return;
    if (type.empty() && !schema.contains("x-kubernetes-int-or-string")) return;
    if (!has_type(value, type)) {
      return refuse(path, strformat("must be {}, not {}{}", name_of_type(type), shown(value),
                                    hint(value, type, path)));
    }
    if (value.is_map()) check_fields(value, schema, path);
    if (value.is_list()) check_items(value.list(), schema, path);
    if (value.is_string()) check_text(value.as<std::string>(), schema, path);
    if (value.is_number()) check_number(value, schema, path);
  }

  std::string hint(const Json& value, const std::string& type, const std::string& path) const {
    if (type == "string" && (value.is_number() || value.is_bool())) {
      const std::string spelling = manifest_.spelling_of(path);
      return strformat("; quote it: \"{}\"", spelling.empty() ? value.dump() : spelling);
    }
    if (type == "string" && value.is_map())
      return "; quote a value that holds ': ' or begins with '{'";
    if (type == "array") return "; write [a, b], or begin each item with '- '";
    if (type == "object" && value.is_list()) return "; remove the '- '";
    if (value.is_string() && manifest_.spelling_of(path).empty() &&
        has_type(kube::yaml::resolve_plain(value.as<std::string>()), type)) {
      return "; remove the quotes";
    }
    return type == "object" && value.is_string() ? "; a ':' needs a space after it" : "";
  }

  void check_fields(const Json& object, const Json& schema, const std::string& path) {
    const std::string prefix = path.empty() ? "" : path + ".";
    for (const auto& [name, value] : object.map()) {
      const Json& named = member(schema, "properties", std::string_view(name));
      const Json& field = named.is_null() ? member(schema, "additionalProperties") : named;
      if (field.is_null() && problems_.size() < kMaxProblems) {
        const std::string advice = suggest_field(name, path, job_schema(), schema);
        problems_.push_back(
            {prefix + name, "unknown field" + (advice.empty() ? "" : "; " + advice)});
      } else if (!value.is_null()) {
        check(value, field, prefix + name);
      }
    }
    for (const std::string& name : job::strings_of(member(schema, "required"))) {
      if (member(object, name).is_null()) refuse(prefix + name, "is required");
    }
  }

  void check_items(const Json::List& items, const Json& schema, const std::string& path) {
    check_count(items.size(), schema, "Items", "items", path);
    for (std::size_t i = 0; i < items.size(); ++i) {
      check(items[i], member(schema, "items"), strformat("{}[{}]", path, i));
    }
  }

  void check_text(const std::string& text, const Json& schema, const std::string& path) {
    const auto choices = job::strings_of(member(schema, "enum"));
    if (!choices.empty() && std::ranges::find(choices, text) == choices.end()) {
      const std::string near = closest(text, choices);
      return refuse(path, strformat("must be one of {}, not {}{}", join(choices, ", "), shown(text),
                                    near.empty() ? "" : "; did you mean '" + near + "'?"));
    }
    const auto characters =
        utf8::distance(text.begin(), utf8::find_invalid(text.begin(), text.end()));
    check_count(characters, schema, "Length", "characters", path);
    if (const auto pattern = text_at(schema, "pattern");
        !pattern.empty() && !matches(text, pattern)) {
      refuse(path, strformat("must match {}, and {} does not", pattern, shown(text)));
    }
  }

  void check_number(const Json& value, const Json& schema, const std::string& path) {
    const auto least = schema.get<std::int64_t>("minimum", INT64_MIN);
    const auto most = schema.get<std::int64_t>("maximum", INT64_MAX);
    if (const auto number = job::long_of(value); number && (*number < least || *number > most)) {
      refuse(path, strformat("must be from {} to {}, not {}", least, most, *number));
    }
  }

  void check_count(std::size_t count, const Json& schema, const std::string& keyword,
                   std::string_view unit, const std::string& path) {
    if (const auto least = schema.get<std::size_t>("min" + keyword, 0); count < least) {
      refuse(path, strformat("has {} {}, and needs at least {}", count, unit, least));
    }
    if (const auto most = schema.get<std::size_t>("max" + keyword, SIZE_MAX); count > most) {
      refuse(path, strformat("has {} {}, and may have at most {}", count, unit, most));
    }
  }

  void refuse(const std::string& path, std::string message) {
    // The server drops a new job's status, and looks only for unknown fields in it.
    if (!path.starts_with("status")) problems_.push_back({path, std::move(message)});
  }

  const Manifest& manifest_;
  std::vector<job::Problem> problems_;
};

}  // namespace

std::vector<job::Problem> check_schema(const Manifest& manifest) { return Checker(manifest).run(); }

bool matches(const std::string& text, const std::string& pattern) {
  regex_t compiled;
  if (::regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw Error("cannot compile the pattern " + pattern);
  }
  const bool found =
      text.find('\0') == text.npos && ::regexec(&compiled, text.c_str(), 0, nullptr, 0) == 0;
  ::regfree(&compiled);
  return found;
}

Json without_nulls(const Json& value) {
  if (value.is_list()) {
    Json::List items;
    for (const Json& item : value.list()) items.push_back(without_nulls(item));
    return items;
  }
  if (!value.is_map()) return value;
  Json::Map fields;
  for (const auto& [name, field] : value.map()) {
    if (!field.is_null()) fields.emplace(name, without_nulls(field));
  }
  return fields;
}

}  // namespace rankwise::cli
