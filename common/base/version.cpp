#include "rankwise/version.h"

namespace rankwise {

std::string_view version() { return RANKWISE_VERSION; }

}  // namespace rankwise
