#pragma once

#include <nlohmann/json_fwd.hpp>

namespace rankwise::kube {

using Json = nlohmann::json;

}  // namespace rankwise::kube
