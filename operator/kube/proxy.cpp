#include "kube/proxy.h"

#include <arpa/inet.h>

#include <array>
#include <cctype>
#include <cstdlib>

#include "kube/files.h"
#include "net/socket.h"

namespace rankwise::kube {
namespace {

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string either_case(const Environment& environment, const std::string& name) {
  for (const std::string& spelling : {name, lower_case(name)}) {
    const auto found = environment.find(spelling);
    if (found != environment.end() && !found->second.empty()) return found->second;
  }
  return "";
}

/// 4 or 16 bytes; none for a name.
std::string address_bytes(const std::string& host) {
  std::array<char, 16> bytes{};
  if (::inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return {bytes.data(), 4};
  if (::inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return {bytes.data(), 16};
  return "";
}

bool in_network(const std::string& host, const std::string& network) {
  const auto slash = network.find('/');
  const std::string address = address_bytes(host);
  const std::string base = address_bytes(network.substr(0, slash));
  const auto bits = std::strtoul(network.c_str() + slash + 1, nullptr, 10);
  if (address.empty() || address.size() != base.size() || bits > address.size() * 8) return false;
  for (std::size_t bit = 0; bit < bits; ++bit) {
    if (((address[bit / 8] ^ base[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

bool is_exempted_by(std::string rule, const std::string& host, const std::string& port) {
  if (rule == "*" || rule == host) return true;
  if (rule.find('/') != rule.npos) return in_network(host, rule);
  if (rule.ends_with(":" + port)) rule.resize(rule.size() - port.size() - 1);
  if (rule.starts_with("*.")) rule.erase(0, 1);
  if (rule.empty()) return false;
  return unbracketed(rule) == host || host.ends_with(rule.starts_with('.') ? rule : "." + rule);
}

}  // namespace

std::string proxy_for(const Url& url, const Environment& environment) {
  const auto proxy = either_case(environment, url.scheme == "https" ? "HTTPS_PROXY" : "HTTP_PROXY");
  if (proxy.empty()) return "";
  const std::string host = lower_case(std::string(unbracketed(url.host)));
  const std::string rules =
      lower_case(either_case(environment, "NO_PROXY")) + ",localhost,127.0.0.0/8,::1,";
  for (std::size_t begin = 0, end = 0; (end = rules.find(',', begin)) != rules.npos;
       begin = end + 1) {
    if (is_exempted_by(trimmed(rules.substr(begin, end - begin)), host, url.port)) return "";
  }
  return proxy.find("://") == proxy.npos ? "http://" + proxy : proxy;
}

}  // namespace rankwise::kube
