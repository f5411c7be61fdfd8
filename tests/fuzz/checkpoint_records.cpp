// A rank's file in a checkpoint, and a directory's claim.
#include <cstdint>

#include "checkpoint/directory/claim.h"
#include "checkpoint/format/rank_record.h"
#include "checkpoint/format/tagged_json.h"

namespace {

using namespace rankwise;

void read_rank_record(std::string_view text) {
  for (const auto& [name, object] : checkpoint::decode_rank_record(text).tracked) {
    if (!object.state.empty()) checkpoint::from_tagged_json(object.state);
  }
}

void read_claim(std::string_view text) {
  const checkpoint::Claim claim = checkpoint::claim_from(Config::parse(text));
  checkpoint::judge(claim, {.job = "team/llama", .job_key = "key", .set = 1});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto read : {read_rank_record, read_claim}) {
    try {
      read({reinterpret_cast<const char*>(data), size});
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}
