#include "kube/kubeconfig_entry.h"

#include <filesystem>

#include "base/strformat.h"
#include "kube/files.h"

namespace rankwise::kube {

KubeconfigEntry KubeconfigEntry::read(const std::string& file) {
  auto documents = yaml::read_documents(read_file(file, yaml::kMaxFileBytes), file);
  if (documents.empty()) documents = yaml::read_documents("{}", file);
  KubeconfigEntry top;
  top.file_ = file;
  // kubectl ignores further documents too.
  top.document_ = std::make_shared<const yaml::Document>(std::move(documents.front()));
  top.value_ = &top.document_->value();
  if (!top.value_->is_map()) throw ConfigError(file + " is not a kubeconfig: it holds no mapping");
  if (top.has("kind") && top.text("kind") != "Config") top.fail("kind", "must be Config");
  return top;
}

KubeconfigEntry KubeconfigEntry::child(std::string_view key) const {
  KubeconfigEntry entry = *this;
  entry.field_ = field(key);
  entry.value_ = &member(*value_, key);
  if (has(key) && !entry.value_->is_map()) fail(key, "must be a mapping");
  return entry;
}

std::vector<KubeconfigEntry> KubeconfigEntry::children(std::string_view key) const {
  std::vector<KubeconfigEntry> entries;
  for (const Json& item : list(key)) {
    const std::string place = strformat("{}[{}]", key, entries.size());
    if (!item.is_map()) fail(place, "must be a mapping");
    KubeconfigEntry& entry = entries.emplace_back(*this);
    entry.field_ = field(place);
    entry.value_ = &item;
  }
  return entries;
}

std::vector<std::string> KubeconfigEntry::texts(std::string_view key) const {
  std::vector<std::string> values;
  for (const Json& item : list(key)) {
    if (!item.is_string()) fail(strformat("{}[{}]", key, values.size()), "must be text; quote it");
    values.push_back(item.as<std::string>());
  }
  return values;
}

std::string KubeconfigEntry::text(std::string_view key) const {
  if (has(key) && !member(*value_, key).is_string()) fail(key, "must be text; quote it");
  return text_at(*value_, key);
}

bool KubeconfigEntry::flag(std::string_view key) const {
  if (has(key) && !member(*value_, key).is_bool()) fail(key, "must be true or false, unquoted");
  return member(*value_, key) == Json(true);
}

std::string KubeconfigEntry::path(std::string_view key) const {
  const std::string written = text(key);
  return written.empty() ? "" : (std::filesystem::absolute(file_).parent_path() / written).string();
}

std::string KubeconfigEntry::data_or_file(const std::string& key) const {
  const std::string data = text(key + "-data");
  const std::string file = path(key);
  if (!data.empty() && !file.empty()) fail(key, strformat("cannot be set beside {}-data", key));
  if (file.empty()) {
    if (auto bytes = decode_base64(data)) return std::move(*bytes);
    fail(key + "-data", "is not base64");
  }
  try {
    return read_file(file, yaml::kMaxFileBytes);
  } catch (const ConfigError& error) {
    fail(key, error.what());
  }
}

void KubeconfigEntry::fail(std::string_view key, std::string_view cause) const {
  throw ConfigError(
      strformat("{}:{}: {}: {}", file_, document_->line_of(field(key)), field(key), cause));
}

std::string KubeconfigEntry::field(std::string_view key) const {
  return strformat("{}{}{}", field_, field_.empty() ? "" : ".", key);
}

const Json::List& KubeconfigEntry::list(std::string_view key) const {
  if (has(key) && !member(*value_, key).is_list()) fail(key, "must be a list");
  return items_at(*value_, key);
}

}  // namespace rankwise::kube
