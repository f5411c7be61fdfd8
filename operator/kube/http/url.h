#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "base/strformat.h"
#include "rankwise/error.h"

namespace rankwise::kube {

/// `scheme://[credentials@]host[:port][/prefix]`, taken apart.
struct Url {
  std::string scheme;
  /// `user:password`, still escaped.
  std::string credentials;
  /// An IPv6 literal keeps its brackets.
  std::string host;
  std::string port;
  std::string prefix;

  /// Throws ConfigError unless the scheme is http or https and there is a host.
  static Url parse(std::string_view text) {
    Url url;
    const auto separator = text.find("://");
    url.scheme = text.substr(0, separator);
    if (separator == text.npos || (url.scheme != "http" && url.scheme != "https")) {
      throw ConfigError(
          strformat("a URL must begin with https:// or http://, not '{}'", url.scheme));
    }
    std::string_view authority = text.substr(separator + 3);
    url.prefix = authority.substr(std::min(authority.find('/'), authority.size()));
    authority.remove_suffix(url.prefix.size());
    if (const auto at = authority.rfind('@'); at != text.npos) {
      url.credentials = authority.substr(0, at);
      authority.remove_prefix(at + 1);
    }
    const auto colon = authority.ends_with(']') ? text.npos : authority.rfind(':');
    url.host = authority.substr(0, colon);
    url.port = url.scheme == "https" ? "443" : "80";
    if (colon != text.npos) url.port = authority.substr(colon + 1);
    if (url.host.empty() || url.host.find(' ') != text.npos || url.port.empty() ||
        url.port.find_first_not_of("0123456789") != text.npos) {
      throw ConfigError(strformat("'{}' is not a host and a port", authority));
    }
    return url;
  }

  std::string origin() const { return strformat("{}://{}:{}", scheme, host, port); }
};

}  // namespace rankwise::kube
