#include "protocol/greeting.h"

#include "base/secret.h"

namespace rankwise::protocol {

std::string token_of_set(const std::string& token, const std::string& set) {
  return set.empty() ? token : token + " " + set;
}

Config greeting(std::string_view purpose, const std::string& token) {
  return {{"version", kAgentProtocolVersion}, {"purpose", purpose}, {"token", token}};
}

bool proves_token(const Config& greeting, const std::string& token) {
  return matches_secret(greeting.get("token", ""), token);
}

}  // namespace rankwise::protocol
