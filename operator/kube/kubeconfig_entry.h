#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kube/yaml/document.h"

namespace rankwise::kube {

/// A mapping within a kubeconfig file. Its errors are ConfigErrors with the file, line and field.
class KubeconfigEntry {
 public:
  /// The top of a file.
  static KubeconfigEntry read(const std::string& file);

  const Json& value() const { return *value_; }
  bool has(std::string_view key) const { return !member(*value_, key).is_null(); }
  /// These give an empty value for a key that is missing.
  KubeconfigEntry child(std::string_view key) const;
  std::vector<KubeconfigEntry> children(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  std::string text(std::string_view key) const;
  bool flag(std::string_view key) const;
  /// A path, which is relative to the kubeconfig.
  std::string path(std::string_view key) const;
  /// The base64 in `<key>-data`, or else the file that `<key>` names.
  std::string data_or_file(const std::string& key) const;

  [[noreturn]] void fail(std::string_view key, std::string_view cause) const;

 private:
  std::string field(std::string_view key) const;
  const Json::List& list(std::string_view key) const;

  std::string file_;
  std::shared_ptr<const yaml::Document> document_;
  std::string field_;
  const Json* value_ = nullptr;
};

}  // namespace rankwise::kube
