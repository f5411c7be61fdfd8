#pragma once

#include <string_view>

/// Built into the programs, so that a page needs nothing from outside.
namespace rankwise::page {

/// Chart.js, with its licence.
std::string_view chart_library();
std::string_view chart_script();
std::string_view style_sheet();

}  // namespace rankwise::page
