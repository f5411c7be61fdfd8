#pragma once

#include "page/page.h"

namespace rankwise::page {

/// What charts.js draws. Times are seconds since the run began.
Json chart_data(const Run& run);

}  // namespace rankwise::page
