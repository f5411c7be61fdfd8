#include "controller/tokens.h"

#include "base/strformat.h"
#include "base/system.h"
#include "kube/digest.h"
#include "kube/files.h"

namespace rankwise::controller {
namespace {

constexpr std::size_t kKeyBytes = 32;

}  // namespace

std::string Tokens::of(const job::Job& job) {
  const std::lock_guard lock(mutex_);
  if (key_.empty()) key_ = load_key();
  return kube::keyed_digest(key_, job.uid);
}

std::string Tokens::load_key() const {
  std::string fresh = random_name() + random_name() + random_name() + random_name();
  if (options_.lease_namespace.empty()) return fresh;
  const std::string name = options_.lease_name + "-key";
  Json secret = client_.find({kube::kSecrets, options_.lease_namespace, name});
  if (secret.is_null()) {
    secret = client_.create(
        {kube::kSecrets, options_.lease_namespace},
        {{"metadata", {{"name", name}}}, {"immutable", true}, {"stringData", {{"key", fresh}}}});
  }
  std::string key = kube::decode_base64(text_at(secret, "data", "key")).value_or("");
  if (key.size() < kKeyBytes) {
    throw Error(strformat("the Secret {}/{} needs a `key` of at least {} bytes",
                          options_.lease_namespace, name, kKeyBytes));
  }
  return key;
}

}  // namespace rankwise::controller
