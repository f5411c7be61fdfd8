#include <cstdint>
#include <cstdlib>

#include "page/page.h"
#include "rankwise/error.h"

// A TrainingHistory, whose texts came from pods. None of them may become markup.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankwise;
  try {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    const std::string html =
        page::render({.ended = 100, .history = protocol::history_from_json(Json::parse(text))});
    if (html.find("<img") != html.npos) std::abort();
  } catch (const ConfigError&) {
    return 0;
  }
  return 0;
}
