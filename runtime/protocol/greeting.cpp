#include "protocol/greeting.h"

#include "base/secret.h"

namespace rankwise::protocol {

Config greeting(std::string_view purpose, const std::string& token) {
  return {{"version", kAgentProtocolVersion}, {"purpose", purpose}, {"token", token}};
}

bool proves_token(const Config& greeting, const std::string& token) {
  return matches_secret(greeting.get("token", ""), token);
}

}  // namespace rankwise::protocol
