#include "cli/code/secrets.h"

#include <algorithm>
#include <atomic>

#include "base/in_parallel.h"
#include "base/strformat.h"
#include "kube/backoff.h"
#include "kube/files.h"

namespace rankwise::cli {
namespace {

using namespace std::chrono_literals;

constexpr const char* kCodeLabel = "rankwise.dev/code";
constexpr int kUploads = 4;
constexpr int kMaxTries = 60;
constexpr kube::Backoff kAfterConflict{10ms, 1s};

Json secret_of(const std::string& name, const char* role, const Json& owner) {
  return {
      {"apiVersion", "v1"},
      {"kind", "Secret"},
      {"type", kCodeLabel},
      {"immutable", true},
      {"metadata",
       {{"name", name}, {"labels", {{kCodeLabel, role}}}, {"ownerReferences", Json::List{owner}}}}};
}

/// The parts of an index that has gone may still be on their way out, so each has its own.
std::string version_of(const Json& index) {
  const std::string name = text_at(index, "metadata", "name");
  return strformat("{}-{:.8}", name.substr(name.rfind('-') + 1), text_at(index, "metadata", "uid"));
}

Json::List other_owners(const Json& index, const job::Job& job) {
  Json::List owners = items_at(index, "metadata", "ownerReferences");
  std::erase_if(owners, [&](const Json& owner) { return text_at(owner, "uid") == job.uid; });
  return owners;
}

/// The jobs of a sweep change one index at the same time.
template <class Attempt>
auto despite_rivals(const Attempt& attempt) {
  for (int tries = 0;; ++tries) {
    try {
      return attempt();
    } catch (const kube::ApiError& error) {
      const bool is_race = error.code() == 409 || error.is_not_found();
      if (!is_race || tries == kMaxTries) throw;
    }
    kube::pause(kAfterConflict.delay(tries), {});
  }
}

class Indexes {
 public:
  Indexes(const Connection& connection, const job::Job& job)
      : client_(connection.client.briefly()), ns_(connection.ns), job_(job) {}

  Json claim(const std::string& name) const {
    const Json owner{{"apiVersion", job::kApiVersion},
                     {"kind", job::kKind},
                     {"name", job_.name},
                     {"uid", job_.uid}};
    if (Json index = client_.find({kube::kSecrets, ns_, name}); !index.is_null()) {
      Json::List owners = other_owners(index, job_);
      if (owners.size() < items_at(index, "metadata", "ownerReferences").size()) return index;
      owners.push_back(owner);
      const Json shared = set_owners(index, owners);
      owners.pop_back();
      // Otherwise the garbage collector may have chosen to delete it already.
      if (std::ranges::any_of(owners, [&](const Json& other) { return is_alive(other); }))
        return shared;
      remove(shared);
    }
    return client_.create({kube::kSecrets, ns_}, secret_of(name, "index", owner));
  }

  void release(const std::string& name) const {
    const Json index = client_.find({kube::kSecrets, ns_, name});
    if (index.is_null()) return;
    const Json::List owners = other_owners(index, job_);
    owners.empty() ? remove(index) : void(set_owners(index, owners));
  }

 private:
  Json set_owners(const Json& index, const Json::List& owners) const {
    return client_.patch({kube::kSecrets, ns_, text_at(index, "metadata", "name")},
                         {{"metadata",
                           {{"resourceVersion", member(index, "metadata", "resourceVersion")},
                            {"ownerReferences", owners}}}});
  }

  void remove(const Json& index) const {
    client_.remove({kube::kSecrets, ns_, text_at(index, "metadata", "name")},
                   {.resource_version = text_at(index, "metadata", "resourceVersion")});
  }

  bool is_alive(const Json& owner) const {
    const Json found = client_.find({kJobs, ns_, text_at(owner, "name")});
    return text_at(found, "metadata", "uid") == text_at(owner, "uid") &&
           member(found, "metadata", "deletionTimestamp").is_null();
  }

  kube::Client client_;
  std::string ns_;
  const job::Job& job_;
};

void store_parts(const Connection& connection, const Json& index, const Package& package) {
  const kube::Client client = connection.client.briefly();
  const Json owner{{"apiVersion", "v1"},
                   {"kind", "Secret"},
                   {"name", member(index, "metadata", "name")},
                   {"uid", member(index, "metadata", "uid")}};
  std::atomic<int> done = 0;
  in_parallel(package.parts(), kUploads, [&](std::size_t part) {
    const std::string name = job::code_part_name(version_of(index), static_cast<int>(part));
    if (!client.find({kube::kSecrets, connection.ns, name}).is_null()) return void(++done);
    Json secret = secret_of(name, "part", owner);
    job::put(secret, {"data", "part"},
             kube::encode_base64(
                 std::string_view(package.bytes)
                     .substr(part * protocol::kCodePartBytes, protocol::kCodePartBytes)));
    try {
      client.create({kube::kSecrets, connection.ns}, secret);
    } catch (const kube::ApiError& error) {
      if (!error.is_already_exists()) throw;
    }
    if (package.parts() > 1)
      print_note(strformat("uploaded {} of {} MiB", ++done, package.parts()));
  });
}

}  // namespace

std::string store_code(const Connection& connection, const job::Job& job, const Package& package) {
  const Indexes indexes(connection, job);
  const Json index =
      despite_rivals([&] { return indexes.claim("rankwise-code-" + package.digest); });
  store_parts(connection, index, package);
  return version_of(index);
}

void release_code(const Connection& connection, const job::Job& job,
                  const std::set<std::string>& kept) {
  std::vector<std::string> names;
  connection.client.list({kube::kSecrets, connection.ns},
                         {.labels = strformat("{}=index", kCodeLabel)}, [&](const Json& index) {
                           const bool is_owned =
                               other_owners(index, job).size() <
                               items_at(index, "metadata", "ownerReferences").size();
                           if (is_owned && !kept.contains(version_of(index)))
                             names.push_back(text_at(index, "metadata", "name"));
                         });
  const Indexes indexes(connection, job);
  for (const std::string& name : names) despite_rivals([&] { indexes.release(name); });
}

void check_right_to_store(const Connection& connection) {
  connection.client.create({kube::kSecrets, connection.ns},
                           {{"metadata", {{"generateName", "rankwise-code-"}}}},
                           {{"dryRun", "All"}});
}

}  // namespace rankwise::cli
