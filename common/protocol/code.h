#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

/// A project folder that `submit --workdir` or `push` has shipped. See archive.h for its bytes.
namespace rankwise::protocol {

/// Where the agent unpacks it, and where a pod mounts the parts that it was made with.
inline constexpr const char* kWorkspaceFolder = "/rankwise-workspace";
inline constexpr const char* kCodeFolder = "/.rankwise/code";

/// A Secret holds 1 MiB.
inline constexpr std::size_t kCodePartBytes = 1 << 20;
inline constexpr int kMaxCodeParts = 12;
inline constexpr std::size_t kMaxCodeBytes = kMaxCodeParts * kCodePartBytes;

struct Code {
  /// Follows from the bytes. Empty while a job waits for its first.
  std::string version;
  int parts = 0;
  /// Counts the job's pushes, so that one of the same bytes restarts it too.
  int revision = 0;

  bool operator==(const Code&) const = default;
};

void fields(Code& code, auto& field) {
  field("version", code.version)("parts", code.parts)("revision", code.revision);
}

/// How far a push has come.
enum class CodePhase {
  /// The coordinator was not handed the bytes, so only new pods can have them.
  missing,
  switching,
  starting,
  stepping,
  /// It failed at once, and the job waits for the next push.
  failed,
  /// From now on its failures are charged like any other.
  settled,
};

inline constexpr std::array<std::string_view, 6> kCodePhases{"Missing",  "Switching", "Starting",
                                                             "Stepping", "Failed",    "Settled"};
constexpr const auto& names_of(CodePhase) { return kCodePhases; }

struct CodeState {
  int revision = 0;
  CodePhase phase = CodePhase::settled;
  /// The first that ran it.
  std::optional<int> attempt;

  bool operator==(const CodeState&) const = default;
};

void fields(CodeState& state, auto& field) {
  field("revision", state.revision)("phase", state.phase)("attempt", state.attempt);
}

}  // namespace rankwise::protocol
