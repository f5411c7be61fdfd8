#pragma once

#include <string>

#include "base/environment.h"
#include "kube/http/url.h"

namespace rankwise::kube {

/// The proxy that kubectl would use for `url`, by HTTPS_PROXY, HTTP_PROXY and NO_PROXY; or empty.
std::string proxy_for(const Url& url, const Environment& environment);

}  // namespace rankwise::kube
