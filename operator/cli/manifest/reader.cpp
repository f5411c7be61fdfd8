#include "cli/manifest/reader.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/strformat.h"
#include "job/names.h"
#include "kube/files.h"

namespace rankwise::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> files_at(const std::string& path, bool recursive) {
  if (path.starts_with("http://") || path.starts_with("https://")) {
    throw ConfigError("-f takes no URL; download the file, or pipe it to -f -");
  }
  if (std::error_code ignored; path == "-" || !fs::is_directory(path, ignored)) return {path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(path), end; entry != end; ++entry) {
    if (!recursive) entry.disable_recursion_pending();
    const fs::path extension = entry->path().extension();
    const bool is_manifest = extension == ".yaml" || extension == ".yml" || extension == ".json";
    if (is_manifest && !entry->is_directory()) files.push_back(entry->path());
  }
  if (files.empty()) throw ConfigError(path + " holds no .yaml, .yml or .json file");
  std::ranges::sort(files);
  return files;
}

void add_object(Manifest manifest, Manifests& manifests);

void add_items(const Manifest& list, Manifests& manifests) {
  const std::string kind = text_at(list.object, "kind");
  std::size_t index = 0;
  for (Json item : items_at(list.object, "items")) {
    // The items of a typed list, such as a TrainingJobList, need not repeat their type.
    if (item.is_map() && !item.contains("kind") && !item.contains("apiVersion") &&
        kind.ends_with("List") && kind != "List") {
      item.set("kind", kind.substr(0, kind.size() - 4))
          .set("apiVersion", list.object["apiVersion"]);
    }
    add_object({std::move(item), list.file, list.document,
                strformat("{}items[{}].", list.prefix, index++)},
               manifests);
  }
}

/// The key that differs from `key` only in case, or empty.
std::string miscased(const Json& object, const char* key) {
  for (const auto& entry : object.map()) {
    if (entry.first != key && ::strcasecmp(entry.first.c_str(), key) == 0) return entry.first;
  }
  return "";
}

void add_object(Manifest manifest, Manifests& manifests) {
  const auto refuse = [&](const job::Problem& problem) {
    manifests.errors.push_back(manifest.describe(problem));
  };
  if (!manifest.object.is_map()) {
    return refuse({"", "expected an object with apiVersion and kind; separate several with ---"});
  }
  for (const char* key : {"apiVersion", "kind"}) {
    if (!text_at(manifest.object, key).empty()) continue;
    const std::string written = miscased(manifest.object, key);
    if (written.empty()) return refuse({key, "is required, as text"});
    return refuse({written, strformat("unknown field; did you mean '{}'?", key)});
  }
  if (member(manifest.object, "items").is_list()) return add_items(manifest, manifests);
  manifests.objects.push_back(std::move(manifest));
}

}  // namespace

std::string Manifest::describe(const job::Problem& problem) const {
  return strformat("{}:{}: {}{}{}", file, document->line_of(prefix + problem.field), problem.field,
                   problem.field.empty() ? "" : ": ", problem.message);
}

std::string Manifest::spelling_of(const std::string& field) const {
  return document->spelling_of(prefix + field);
}

bool Manifest::is_training_job() const {
  return ::strcasecmp(text_at(object, "kind").c_str(), job::kKind) == 0 ||
         text_at(object, "apiVersion").starts_with("rankwise.");
}

void read_manifest_text(std::string_view text, const std::string& file, Manifests& manifests) {
  try {
    for (kube::yaml::Document& read : kube::yaml::read_documents(text, file)) {
      const auto document = std::make_shared<const kube::yaml::Document>(std::move(read));
      std::ranges::copy(document->warnings(), std::back_inserter(manifests.warnings));
      add_object({document->value(), file, document}, manifests);
    }
  } catch (const ConfigError& error) {
    manifests.errors.emplace_back(error.what());
  }
}

Manifests read_manifests(const std::vector<std::string>& paths, bool recursive) {
  constexpr std::size_t kLimit = kube::yaml::kMaxFileBytes;
  Manifests manifests;
  for (const std::string& path : paths) {
    for (const std::string& file : files_at(path, recursive)) {
      if (file == "-") {
        read_manifest_text(kube::read_all(STDIN_FILENO, "<stdin>", kLimit), "<stdin>", manifests);
      } else {
        read_manifest_text(kube::read_file(file, kLimit), file, manifests);
      }
    }
  }
  return manifests;
}

}  // namespace rankwise::cli
