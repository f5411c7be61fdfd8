// Lets pytest call the Kubernetes client: each line of input is a JSON command, and each line of
// output its answer. See tests/harness/kube_driver.py.
#include <iostream>
#include <mutex>
#include <thread>

#include "kube/backoff.h"
#include "kube/exit.h"
#include "kube/informer.h"
#include "kube/lease.h"

namespace rankwise::kube {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

class Driver {
 public:
  Json answer(const Json& command) {
    try {
      return {{"result", run(command.get<std::string>("verb"), command)}};
    } catch (const ApiError& error) {
      return {{"error", "ApiError"}, {"message", error.what()}, {"code", error.code()}};
    } catch (const Stopped& error) {
      return {{"error", "Stopped"}, {"message", error.what()}};
    } catch (const TransportError& error) {
      return {{"error", "TransportError"}, {"message", error.what()}};
    } catch (const ConfigError& error) {
      return {{"error", "ConfigError"}, {"message", error.what()}};
    }
  }

 private:
  Json run(const std::string& verb, const Json& command) {
    if (verb == "connect") return connect(command);
    if (verb == "inform") return inform(command);
    if (verb == "record_write") return informer_->record_write(command["object"]), nullptr;
    if (verb == "campaign") return campaign(command);
    if (verb == "resign") return candidate_ = {}, nullptr;
    if (verb == "state") return state();
    std::stop_source stop;
    const std::jthread timer([&](const std::stop_token& cancelled) {
      if (pause(milliseconds(command.get("stop_after_ms", 600'000)), cancelled))
        stop.request_stop();
    });
    return request(client_->with_stop(stop.get_token()), verb, command);
  }

  Json connect(const Json& command) {
    ClusterConfig config =
        command.contains("service_account")
            ? in_cluster_config(text_at(command, "service_account"), current_environment())
            : load_cluster_config({text_at(command, "kubeconfig")});
    config.token_reload_period = seconds(command.get("token_reload_period", 60));
    const bool curl = text_at(command, "transport") == "curl";
    client_.emplace(
        config, ClientOptions{.qps = command.get("qps", 0.0),
                              .burst = 1,
                              .timeout = seconds(command.get("timeout", 60)),
                              .retries = command.get("retries", 5),
                              .transport = curl ? make_curl_transport : make_cpprest_transport});
    return Json{{"server", config.endpoint.server},
                {"namespace", config.default_namespace},
                {"token", config.token}};
  }

  static Json request(const Client& client, const std::string& verb, const Json& command) {
    const Target target{kConfigMaps, text_at(command, "ns"), text_at(command, "name")};
    const Json& object = member(command, "object");
    if (verb == "get") return client.get(target);
    if (verb == "find") return client.find(target);
    if (verb == "create") return client.create(target, object);
    if (verb == "replace") return client.replace(target, object);
    if (verb == "patch") return client.patch(target, object);
    if (verb == "remove") return client.remove(target, {.uid = text_at(command, "uid")});
    Json::List parts;
    if (verb == "list") {
      client.list(target, {text_at(command, "labels")},
                  [&](const Json& item) { parts.push_back(member(item, "metadata", "name")); });
    } else if (verb == "watch") {
      client.watch(target, {.timeout = seconds(command.get("timeout", 60))},
                   [&](std::string_view type, const Json&) { parts.emplace_back(type); });
    } else {
      client.read_lines(target, {}, seconds(60), [&](std::string_view line) {
        if (line == "throw") throw ConfigError("the handler threw");
        parts.emplace_back(line);
      });
    }
    return parts;
  }

  Json inform(const Json& command) {
    const InformerOptions options{kConfigMaps,
                                  command.get<std::vector<std::string>>("namespaces"),
                                  {"followed=yes"},
                                  seconds(command.get("watch_timeout", 60))};
    const auto project = [](const Json& object) {
      return text_at(object, "metadata", "name") + "=" + object["data"].get<std::string>("value");
    };
    const auto changed = [this](const std::string* before, const std::string* after) {
      note((before ? *before : "") + ">" + (after ? *after : ""));
    };
    informer_.emplace(*client_, options, Informer<std::string>::Handlers{project, {}, changed});
    return informer_->wait_until_synced(deadline_after(seconds(command.get("wait", 60))));
  }

  Json campaign(const Json& command) {
    const LeaseOptions options{text_at(command, "ns"),
                               "leader",
                               text_at(command, "identity"),
                               seconds(command.get<int>("duration")),
                               seconds(command.get<int>("renew_deadline")),
                               milliseconds(200)};
    candidate_ = std::jthread([this, options](const std::stop_token& stop) {
      Lease lease(*client_, options);
      if (!lease.acquire(stop)) return;
      note("leading");
      if (!lease.hold(stop)) return note("lost");
      lease.release();
      note("released");
    });
    return nullptr;
  }

  Json state() {
    Json::List cached;
    if (informer_) {
      for (const auto& value : informer_->all()) cached.emplace_back(*value);
    }
    const std::lock_guard lock(mutex_);
    return {{"cached", cached},
            {"events", events_},
            {"error", informer_ ? informer_->last_error() : ""}};
  }

  void note(std::string event) {
    const std::lock_guard lock(mutex_);
    events_.emplace_back(std::move(event));
  }

  std::mutex mutex_;
  Json::List events_;
  std::optional<Client> client_;
  std::optional<Informer<std::string>> informer_;
  std::jthread candidate_;
};

}  // namespace
}  // namespace rankwise::kube

int main() {
  {
    rankwise::kube::Driver driver;
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << driver.answer(rankwise::Config::parse(line)).dump() << std::endl;
    }
  }
  rankwise::kube::exit_process(0);
}
