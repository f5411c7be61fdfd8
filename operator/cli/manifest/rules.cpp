#include "cli/manifest/rules.h"

#include <algorithm>
#include <cctype>

#include "base/strformat.h"
#include "cli/manifest/schema.h"
#include "cli/manifest/suggest.h"
#include "job/json.h"

namespace rankwise::cli {
namespace {

using Problems = std::vector<job::Problem>;

constexpr std::size_t kMaxAnnotationBytes = std::size_t{256} << 10;
constexpr const char* kWordRule =
    "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

bool is_word(const std::string& text) {
  return text.size() <= 63 && matches(text, "^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$");
}

bool is_dns_label(const std::string& text) {
  return text.size() <= 63 && matches(text, "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$");
}

bool is_key(const std::string& key) {
  const auto slash = key.find('/');
  if (slash == key.npos) return is_word(key);
  return slash <= 253 && is_word(key.substr(slash + 1)) &&
         matches(key.substr(0, slash),
                 R"(^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$)");
}

void check_key(const std::string& key, const std::string& field, Problems& problems) {
  if (is_key(key)) return;
  problems.push_back({field, strformat("a key is an optional domain and '/', then {}", kWordRule)});
}

void check_annotations(const Json& annotations, Problems& problems) {
  std::size_t bytes = 0;
  for (const auto& [key, value] : job::string_map_of(annotations)) {
    std::string lower = key;
    for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    check_key(lower, "metadata.annotations." + key, problems);
    bytes += key.size() + value.size();
  }
  if (bytes > kMaxAnnotationBytes) problems.push_back({"metadata.annotations", "exceed 256 KiB"});
}

void check_quantities(const Json& amounts, const std::string& field, Problems& problems) {
  if (!amounts.is_map()) return;
  for (const auto& [name, amount] : amounts.map()) {
    const std::string text = amount.is_string() ? amount.as<std::string>() : amount.dump();
    if (matches(text,
                R"(^ *\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)? *$)"))
      continue;
    problems.push_back({strformat("{}.{}", field, name),
                        strformat("{:.40} is not a quantity such as 8, 500m or 16Gi", text)});
  }
}

void check_container(const Json& container, const std::vector<std::string>& volumes,
                     const std::string& field, Problems& problems) {
  if (!is_dns_label(text_at(container, "name"))) {
    problems.push_back({field + ".name", "may hold only a-z, 0-9 and '-'"});
  }
  if (text_at(container, "image").empty()) problems.push_back({field + ".image", "is required"});
  for (const char* kind : {"limits", "requests"}) {
    check_quantities(member(container, "resources", kind),
                     strformat("{}.resources.{}", field, kind), problems);
  }
  const Json::List& mounts = items_at(container, "volumeMounts");
  for (std::size_t i = 0; i < mounts.size(); ++i) {
    const std::string name = text_at(mounts[i], "name");
    if (std::ranges::find(volumes, name) != volumes.end()) continue;
    const std::string near = closest(name, volumes);
    problems.push_back(
        {strformat("{}.volumeMounts[{}].name", field, i),
         "names no volume" + (near.empty() ? "" : "; did you mean '" + near + "'?")});
  }
}

}  // namespace

Problems check_metadata(const Json& metadata) {
  if (text_at(metadata, "name").empty() && text_at(metadata, "generateName").empty())
    return {{"metadata.name", "is required"}};
  Problems problems;
  if (const std::string ns = text_at(metadata, "namespace"); !ns.empty() && !is_dns_label(ns)) {
    problems.push_back({"metadata.namespace", "may hold at most 63 of a-z, 0-9 and '-'"});
  }
  for (const auto& [key, value] : job::string_map_of(member(metadata, "labels"))) {
    check_key(key, "metadata.labels." + key, problems);
    if (value.empty() || is_word(value)) continue;
    problems.push_back({"metadata.labels." + key, strformat("a value is {}", kWordRule)});
  }
  check_annotations(member(metadata, "annotations"), problems);
  for (const std::string& finalizer : job::strings_of(member(metadata, "finalizers"))) {
    check_key(finalizer, "metadata.finalizers", problems);
  }
  return problems;
}

Problems check_pod(const Json& pod_spec) {
  std::vector<std::string> volumes;
  for (const Json& volume : items_at(pod_spec, "volumes"))
    volumes.push_back(text_at(volume, "name"));
  Problems problems;
  for (const char* kind : {"initContainers", "containers"}) {
    const Json::List& containers = items_at(pod_spec, kind);
    for (std::size_t i = 0; i < containers.size(); ++i) {
      check_container(containers[i], volumes, strformat("spec.template.spec.{}[{}]", kind, i),
                      problems);
    }
  }
  return problems;
}

}  // namespace rankwise::cli
