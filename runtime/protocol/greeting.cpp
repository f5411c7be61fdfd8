#include "protocol/greeting.h"

namespace rankwise::protocol {

Config greeting(std::string_view purpose, const std::string& token) {
  return {{"version", kAgentProtocolVersion}, {"purpose", purpose}, {"token", token}};
}

bool proves_token(const Config& greeting, const std::string& token) {
  const std::string offered = greeting.get("token", "");
  if (offered.size() != token.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < token.size(); ++i) difference |= offered[i] ^ token[i];
  return difference == 0;
}

}  // namespace rankwise::protocol
