#include "checkpoint/state/state_writer.h"

#include "checkpoint/format/checked_files.h"

namespace rankwise::checkpoint {

Contents write_state(Storage& storage, const std::string& folder, int rank, RankRecord record,
                     const RankState& state) {
  std::map<std::string, std::vector<std::size_t>> held;
  for (const auto& [name, object] : record.tracked) {
    for (std::size_t i = 0; i < object.tensors.size(); ++i) {
      if (object.tensors[i].holder == rank) held[name].push_back(i);
    }
  }
  Contents contents;
  const std::string text = encode(std::move(record));
  CheckedWriter writer(storage, storage::join(folder, rank_file(rank)), text.size());
  writer.append(storage::bytes_of(text));
  contents.files[rank_file(rank)] = writer.finish();
  for (const auto& [name, chosen] : held) {
    const ObjectState& object = state.tracked.at(name);
    const std::string file = tensor_file(name, rank);
    contents.files[file] = write_safetensors(storage, storage::join(folder, file), object.tensors,
                                             chosen, object.source);
  }
  return contents;
}

}  // namespace rankwise::checkpoint
