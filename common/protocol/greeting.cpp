#include "protocol/greeting.h"

namespace rankwise::protocol {

std::string token_of_set(const std::string& token, const std::string& set) {
  return set.empty() ? token : token + " " + set;
}

Config greeting(std::string_view purpose, const std::string& token) {
  return {{"version", kAgentProtocolVersion}, {"purpose", purpose}, {"token", token}};
}

}  // namespace rankwise::protocol
