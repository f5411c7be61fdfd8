#include "controller/report_query.h"

#include "base/strformat.h"
#include "net/channel.h"
#include "net/socket.h"
#include "protocol/greeting.h"

namespace rankwise::controller {

using namespace protocol;

Report query_report(const std::string& host, int port, const std::string& token,
                    std::chrono::milliseconds timeout) {
  const Deadline deadline = deadline_after(timeout);
  Channel channel(connect_tcp(host, port, deadline), kMaxLiveReportBytes);
  channel.send(greeting(kQueryPurpose, token).dump(), deadline);
  std::optional<Report> report = decode_report(channel.receive(deadline));
  if (!report) throw PeerError(strformat("{} port {} answered with no report", host, port));
  return std::move(*report);
}

}  // namespace rankwise::controller
