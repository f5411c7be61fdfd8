#include "comm/backend.h"

#include "comm/nccl/library.h"
#include "comm/nccl/watched_comm.h"
#include "cuda/driver.h"
#include "state/rendezvous.h"

namespace rankwise::comm {
namespace {

ncclDataType_t nccl_type(DType type) {
  switch (type) {
    case DType::boolean:
    case DType::uint8: return ncclUint8;
    case DType::int8: return ncclInt8;
    case DType::uint32: return ncclUint32;
    case DType::int32: return ncclInt32;
    case DType::uint64: return ncclUint64;
    case DType::int64: return ncclInt64;
    case DType::float16: return ncclFloat16;
    case DType::bfloat16: return ncclBfloat16;
    case DType::float32: return ncclFloat32;
    case DType::float64: return ncclFloat64;
    default: throw Error("this type cannot be reduced");
  }
}

ncclRedOp_t nccl_operation(Reduce reduce) {
  switch (reduce) {
    case Reduce::mean: return ncclAvg;
    case Reduce::product: return ncclProd;
    case Reduce::min: return ncclMin;
    case Reduce::max: return ncclMax;
    default: return ncclSum;
  }
}

ncclResult_t start(const Call& call, ncclComm_t comm) {
  const void* in = call.input.data;
  void* out = call.output.data;
  switch (call.collective) {
    case Collective::broadcast:
      return RANKWISE_NCCL(ncclBroadcast)(in, out, call.input.bytes(), ncclUint8, call.root, comm,
                                          call.stream);
    case Collective::all_gather:
      return RANKWISE_NCCL(ncclAllGather)(in, out, call.input.bytes(), ncclUint8, comm,
                                          call.stream);
    case Collective::reduce_scatter:
      return RANKWISE_NCCL(ncclReduceScatter)(in, out, call.output.count,
                                              nccl_type(call.output.dtype),
                                              nccl_operation(call.reduce), comm, call.stream);
    default:
      return RANKWISE_NCCL(ncclAllReduce)(in, out, call.output.count, nccl_type(call.output.dtype),
                                          nccl_operation(call.reduce), comm, call.stream);
  }
}

ncclUniqueId share_id(const Group& group, Seconds timeout) {
  ncclUniqueId id{};
  // Rank 0 hosts the store even for groups that it is not in.
  own_address();
  if (group.rank == 0) check_nccl(RANKWISE_NCCL(ncclGetUniqueId)(&id), "connecting");
  const std::string_view mine(id.internal, group.rank == 0 ? sizeof id.internal : 0);
  const std::string first = exchange("Communicator on nccl", group.members, mine, timeout)[0];
  first.copy(id.internal, sizeof id.internal);
  return id;
}

class NcclBackend final : public Backend {
 public:
  NcclBackend(const Group& group, int device, Seconds timeout)
      : size_(group.size()),
        device_(device),
        comm_(group, device, share_id(group, timeout), timeout) {}

  void set_timeout(Seconds timeout) override { comm_.set_timeout(timeout); }

  void run(const Call& call) override {
    // On one rank, NCCL 2.28's average leaves some outputs of an odd-sized buffer wrong.
    if (call.reduce == Reduce::mean && size_ == 1) {
      Call sum = call;
      sum.reduce = Reduce::sum;
      return run(sum);
    }
    cuda::bind_device(device_);
    if (cuda::is_capturing_graph(call.stream)) {
      throw ConfigError(describe(call) + ": collectives cannot be captured in a CUDA graph");
    }
    if (call.collective == Collective::barrier) return barrier();
    if (call.input.count == 0) return;
    call.on_device ? enqueue(call) : run_through_device(call);
  }

  void synchronize() override {
    cuda::bind_device(device_);
    comm_.drain();
  }

 private:
  void enqueue(const Call& call) {
    comm_.enqueue(name_of(call.collective), call.stream,
                  [&](ncclComm_t comm) { return start(call, comm); });
  }

  void barrier() {
    char byte = 0;
    run_through_device({.collective = Collective::barrier,
                        .input = {&byte, 1, DType::uint8},
                        .output = {&byte, 1, DType::uint8},
                        .stream = barrier_stream_.get()});
  }

  void run_through_device(const Call& call) {
    // Allocating and copying can block on the GPU, so first let what is queued finish or fail.
    comm_.drain();
    input_.reserve(call.input.bytes());
    output_.reserve(call.output.bytes());
    Call staged = call;
    staged.input.data = input_.data();
    staged.output.data = output_.data();
    cuda::copy_async(input_.data(), call.input.data, call.input.bytes(), call.stream);
    enqueue(staged);
    comm_.drain();
    cuda::copy_async(call.output.data, output_.data(), call.output.bytes(), call.stream);
    cuda::synchronize(call.stream);
  }

  int size_;
  int device_;
  cuda::SideStream barrier_stream_;
  cuda::Memory input_{cuda::Memory::Kind::device};
  cuda::Memory output_{cuda::Memory::Kind::device};
  // Last, so that its kernels have ended before the memory is freed.
  WatchedComm comm_;
};

}  // namespace

std::unique_ptr<Backend> connect_nccl(const Group& group, int device, Seconds timeout) {
  return std::make_unique<NcclBackend>(group, device, timeout);
}

}  // namespace rankwise::comm
