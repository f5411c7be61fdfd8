#define FMT_HEADER_ONLY
#include "base/strformat.h"

namespace rankwise {

std::string vstrformat(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

}  // namespace rankwise
