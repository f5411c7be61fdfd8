#pragma once

#include <vector>

#include "cli/manifest/reader.h"

namespace rankwise::cli {

/// The TrainingJob's OpenAPI schema from the embedded CRD, with the fields of `metadata` added.
const Json& job_schema();

/// What the schema refuses, as the server would with strict field validation. Nulls count as
/// absent.
std::vector<job::Problem> check_schema(const Manifest& manifest);

/// Whether all of `text` matches a POSIX extended expression that is anchored at both ends.
bool matches(const std::string& text, const std::string& pattern);

/// `value` without the null members that the server drops.
Json without_nulls(const Json& value);

}  // namespace rankwise::cli
