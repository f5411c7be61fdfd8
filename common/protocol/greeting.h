#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "rankwise/config.h"

/// The first message on every connection to the coordinator, from an agent or from the operator.
namespace rankwise::protocol {

/// Raised when an agent of the previous version could not follow. Queries work across versions.
inline constexpr int kAgentProtocolVersion = 2;

inline constexpr std::size_t kMaxLiveReportBytes = 32768;

inline constexpr std::string_view kJoinPurpose = "join";
inline constexpr std::string_view kQueryPurpose = "query";
/// A query whose second message is a Handover.
inline constexpr std::string_view kRosterPurpose = "roster";
/// An agent asks for the files of the coordinator's compile cache.
inline constexpr std::string_view kCachePurpose = "cache";
/// Someone hands over a version of the job's code, or asks for one.
inline constexpr std::string_view kCodePurpose = "code";

/// What the agents of one set prove, from RANKWISE_TOKEN and RANKWISE_SET. It keeps out the job's
/// other sets, to which stale DNS can lead.
std::string token_of_set(const std::string& token, const std::string& set);

Config greeting(std::string_view purpose, const std::string& token);

}  // namespace rankwise::protocol
