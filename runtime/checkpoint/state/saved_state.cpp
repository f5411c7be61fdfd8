#include "checkpoint/state/saved_state.h"

#include "base/strformat.h"
#include "checkpoint/format/checked_files.h"
#include "checkpoint/format/safetensors.h"

namespace rankwise::checkpoint {
namespace {

class StoredState final : public SavedState {
 public:
  StoredState(std::shared_ptr<const Storage> storage, Found found)
      : storage_(std::move(storage)), found_(with_contents(*storage_, std::move(found))) {}

  std::string location() const override { return storage_->locate(found_.folder); }
  Topology topology() const override {
    return Topology::parse(found_.manifest.topology, found_.manifest.world_size);
  }
  const storage::Readable& bytes() const override { return *storage_; }

  RankRecord record(int rank) override {
    return decode_rank_record(read_checked(*storage_, found_, rank_file(rank)));
  }

  StoredBox locate(const std::string& object, const TensorRecord& tensor) override {
    const std::string file = found_.file(tensor_file(object, tensor.holder));
    if (!indices_.contains(file)) indices_[file] = read_safetensors_index(*storage_, file);
    const auto& index = indices_[file];
    if (!index.contains(tensor.info.name)) {
      throw Damaged(strformat("{} lacks {}", storage_->locate(file), tensor.info.name));
    }
    return {file, index.at(tensor.info.name), tensor.info.box, element_bytes(tensor.info.dtype)};
  }

 private:
  std::shared_ptr<const Storage> storage_;
  Found found_;
  std::map<std::string, std::map<std::string, std::uint64_t>> indices_;
};

}  // namespace

std::unique_ptr<SavedState> state_in(std::shared_ptr<const Storage> storage, Found found) {
  return std::make_unique<StoredState>(std::move(storage), std::move(found));
}

}  // namespace rankwise::checkpoint
