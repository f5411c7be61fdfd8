#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// Between an agent and a vault, which is the process that holds a pod's snapshots. A rank starts
/// it, from the user's image, and the agent keeps it alive from one attempt to the next. Their
/// releases differ, so add only what the other may ignore.
///
/// The rank connects to the agent's socket, gets a parcel with descriptors 1 and 2 for the vault,
/// and passes the connection on to it. The vault exits when the agent closes that.
namespace rankwise::protocol {

inline constexpr const char* kVaultSocketVariable = "RANKWISE_VAULT_SOCKET";
/// Of the last few attempts, those that the job's own code ended, separated by spaces.
inline constexpr const char* kFailedAttemptsVariable = "RANKWISE_FAILED_ATTEMPTS";
/// For rank 0, a line for each vault of a pod that holds no node rank: the pod's IP, a space, and
/// VaultNews::address.
inline constexpr const char* kFormerVaultsVariable = "RANKWISE_FORMER_VAULTS";
inline constexpr std::size_t kMaxVaultMessageBytes = 64 << 10;

// From the agent. Each is answered with news at once, and again when it is done.
/// Put the newest snapshot in storage.
inline constexpr std::string_view kFlushOrder = "flush";
/// The same, unless the other pods stay and have that snapshot.
inline constexpr std::string_view kLeaveOrder = "leave";

struct VaultNews {
  /// In the first message.
  std::optional<int> process;
  /// Its snapshots are meant for storage, so its end would lose work. Unset: as before.
  std::optional<bool> owes_storage;
  /// One line, with which other pods' ranks can read its snapshots. Unset: as before.
  std::optional<std::string> address;
  std::optional<std::int64_t> saved_step;
  /// Of a snapshot that has yet to reach storage.
  std::optional<std::int64_t> unsaved_step;
  bool is_done = false;
  /// Why it did not.
  std::string problem;
};

void fields(VaultNews& news, auto& field) {
  field("process", news.process)("savedStep", news.saved_step)("unsavedStep", news.unsaved_step);
  field("isDone", news.is_done)("problem", news.problem)("owesStorage", news.owes_storage);
  field("address", news.address);
}

}  // namespace rankwise::protocol
