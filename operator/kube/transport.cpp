#include "kube/transport.h"

namespace rankwise::kube {

std::unique_ptr<Transport> make_transport(const Endpoint& endpoint) {
  return RANKWISE_MAKE_TRANSPORT(endpoint);
}

std::string_view transport_name() { return RANKWISE_HTTP; }

}  // namespace rankwise::kube
