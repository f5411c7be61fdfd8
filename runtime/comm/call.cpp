#include <array>
#include <cstdint>

#include "base/strformat.h"
#include "comm/backend.h"

namespace rankwise::comm {
namespace {

bool reduces(const Call& call) {
  return call.collective == Collective::all_reduce || call.collective == Collective::reduce_scatter;
}

const char* name_of(Reduce reduce) {
  return std::array{"sum", "mean", "product", "min", "max"}.at(static_cast<int>(reduce));
}

[[noreturn]] void refuse(const Call& call, const std::string& why) {
  throw ConfigError(strformat("{}: {}", describe(call), why));
}

void check_reduction(const Call& call) {
  using enum DType;
  const DType type = call.input.dtype;
  if (type == int16 || type == uint16) {
    refuse(call, "16-bit integers cannot be reduced; for 16-bit floats, give the DType");
  }
  if (type == boolean && call.reduce != Reduce::min && call.reduce != Reduce::max) {
    refuse(call, "bool takes only min and max");
  }
  const bool floating = type == float16 || type == bfloat16 || type == float32 || type == float64;
  if (call.reduce == Reduce::mean && !floating) refuse(call, "mean needs a floating type");
}

void check_parts(const Call& call, const Group& group, ConstBuffer part, ConstBuffer whole) {
  if (part.dtype != whole.dtype) {
    refuse(call, strformat("the output has the type {}", name_of(call.output.dtype)));
  }
  if (whole.count != part.count * group.size()) {
    refuse(call, strformat("{} ranks with {} elements each need a whole of {}, got {}",
                           group.size(), part.count, part.count * group.size(), whole.count));
  }
  const auto part_at = reinterpret_cast<std::uintptr_t>(part.data);
  const auto whole_at = reinterpret_cast<std::uintptr_t>(whole.data);
  const bool overlap = part_at < whole_at + whole.bytes() && whole_at < part_at + part.bytes();
  if (overlap && part_at != whole_at + group.rank * part.bytes()) {
    refuse(call, "the buffers may overlap only at this rank's own part");
  }
}

}  // namespace

const char* name_of(Collective collective) {
  return std::array{"all_reduce", "broadcast", "all_gather", "reduce_scatter", "barrier"}.at(
      static_cast<int>(collective));
}

std::string describe(const Call& call) {
  std::string text = name_of(call.collective);
  if (call.collective == Collective::barrier) return text;
  if (reduces(call)) text += strformat(" ({})", name_of(call.reduce));
  if (call.collective == Collective::broadcast) text += strformat(" (root {})", call.root);
  return text + strformat(" of {} {}", call.input.count, name_of(call.input.dtype));
}

void check(const Call& call, const Group& group) {
  if (reduces(call)) check_reduction(call);
  if (call.root < 0 || call.root >= group.size()) {
    refuse(call, strformat("the root must be from 0 to {}", group.size() - 1));
  }
  const ConstBuffer output(call.output.data, call.output.count, call.output.dtype);
  for (const ConstBuffer& buffer : {call.input, output}) {
    if (buffer.count > 0 && buffer.data == nullptr) refuse(call, "a buffer is null");
  }
  if (call.collective == Collective::all_gather) check_parts(call, group, call.input, output);
  if (call.collective == Collective::reduce_scatter) check_parts(call, group, output, call.input);
}

}  // namespace rankwise::comm
