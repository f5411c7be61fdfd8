#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/terminal.h"
#include "job/validate.h"
#include "kube/yaml/document.h"

namespace rankwise::cli {

/// One Kubernetes object of a file, which may be an item of a List.
struct Manifest {
  Json object;
  std::string file;
  std::shared_ptr<const kube::yaml::Document> document;
  /// Where the object is in its document, such as "items[2].".
  std::string prefix;

  /// `file:line: field: message`.
  std::string describe(const job::Problem& problem) const;
  std::string spelling_of(const std::string& field) const;
  /// Whether it claims to be ours, by its kind or by its group.
  bool is_training_job() const;
};

struct Manifests {
  std::vector<Manifest> objects;
  /// Each begins with the file and the line. A file with an error may still have yielded objects.
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
};

/// Reads what -f takes: files, folders of .yaml, .yml and .json files, and `-`.
/// Throws ConfigError if one cannot be opened.
Manifests read_manifests(const std::vector<std::string>& paths, bool recursive);
void read_manifest_text(std::string_view text, const std::string& file, Manifests& manifests);

}  // namespace rankwise::cli
