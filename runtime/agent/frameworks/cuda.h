#pragma once

#include <string_view>

/// What CUDA and the libraries on top of it print when a GPU fails.
namespace rankwise::agent {

/// Whether hardware may be the cause. Most such errors are the program's own, so this only calls
/// for a health check.
bool may_be_hardware_error(std::string_view output);

}  // namespace rankwise::agent
