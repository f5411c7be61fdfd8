#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// The first message each way, which decides whether a client is a rank of this attempt.
namespace rankwise::store {

inline constexpr std::size_t kMaxTokenBytes = 1024;
inline constexpr std::size_t kMaxHandshakeBytes = 4096;

struct Credentials {
  int rank = 0;
  int world_size = 1;
  int attempt = 0;
  std::string token;
};

struct Admission {
  /// `later`: this store belongs to a run that is ending, and the client's own will replace it.
  enum class Answer : std::uint8_t { welcome, later, never };

  Answer answer = Answer::welcome;
  std::string reason;
};

std::string encode(const Credentials& client);
std::string encode(const Admission& admission);
/// These throw PeerError for another protocol or another version of this one.
Credentials decode_credentials(std::string_view message);
Admission decode_admission(std::string_view message);

Admission judge(const Credentials& client, const Credentials& host, bool has_token);

}  // namespace rankwise::store
