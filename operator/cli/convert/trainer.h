#pragma once

#include <string>

#include "cli/convert/draft.h"

namespace rankwise::cli {

/// The training container, at `field` of the source, with its variables and command line made to
/// use Rankwise's. Sets the draft's launch mode and process count to keep what each pod ran.
Json adapt_trainer(Json container, const std::string& field, Draft& draft);

}  // namespace rankwise::cli
