#include "data_job.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "data/describe.h"
#include "data/workers/handoff.h"
#include "data_seeding.h"
#include "gil.h"
#include "held_buffer.h"

namespace rankwise::python {
namespace {

bool are_alike(const Py_buffer& a, const Py_buffer& b) {
  return a.ndim == b.ndim && std::equal(a.shape, a.shape + a.ndim, b.shape) &&
         std::strcmp(a.format, b.format) == 0;
}

}  // namespace

void Job::get_samples(nb::handle dataset, const nb::list& keys,
                      const std::vector<std::uint64_t>& draws, nb::handle generators,
                      nb::list samples) {
  std::vector<data::SampleSeeds> seeds;
  seeds.reserve(draws.size());
  for (const std::uint64_t draw : draws)
    seeds.push_back(data::sample_seeds(task_.seed, task_.epoch, draw));
  SampleSeeder seeder(generators, seeds);
  for (std::size_t i = 0; i < draws.size(); ++i) {
    current_sample_.store(task_.indices.at(i), std::memory_order_relaxed);
    seeder.seed(i);
    const nb::handle key = keys[i];
    const nb::object sample =
        nb::steal(parked_at_exit([&] { return PyObject_GetItem(dataset.ptr(), key.ptr()); }));
    if (!sample) throw nb::python_error();
    samples.append(sample);
  }
  current_sample_.store(data::kNoSample, std::memory_order_relaxed);
}

nb::object Job::allocate(std::size_t size) {
  char* bytes = reinterpret_cast<char*>(batch_.add("", DType::uint8, {size}).data());
  if (size > 0) allocated_[bytes] = batch_.arrays().size() - 1;
  return nb::steal(PyMemoryView_FromMemory(bytes, static_cast<Py_ssize_t>(size), PyBUF_WRITE));
}

nb::object Job::stack(const nb::list& rows) {
  std::deque<HeldBuffer> buffers;
  for (const nb::handle row : rows) {
    const Py_buffer& view = buffers.emplace_back(row, PyBUF_STRIDES | PyBUF_FORMAT).view();
    if (PyBuffer_IsContiguous(&view, 'C') == 0 || !are_alike(view, buffers.front().view())) {
      return nb::none();
    }
  }
  const nb::object memory = allocate(buffers.size() * buffers.front().bytes().size());
  std::byte* target = batch_.arrays().back().bytes.data();
  for (const HeldBuffer& buffer : buffers) {
    data::copy_for_another_core(std::as_bytes(std::span(buffer.bytes())), target);
    target += buffer.bytes().size();
  }
  return memory;
}

std::size_t Job::store(nb::handle contiguous) {
  const HeldBuffer buffer(contiguous, PyBUF_ANY_CONTIGUOUS);
  const std::string_view bytes = buffer.bytes();
  const auto found = allocated_.find(bytes.data());
  if (found != allocated_.end() && batch_.arrays()[found->second].bytes.size() == bytes.size()) {
    return found->second;
  }
  data::copy_for_another_core(std::as_bytes(std::span(bytes)),
                              batch_.add("", DType::uint8, {bytes.size()}).data());
  return batch_.arrays().size() - 1;
}

}  // namespace rankwise::python
