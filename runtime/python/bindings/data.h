#pragma once

#include <memory>

#include "bindings.h"
#include "data/workers/producer.h"

namespace rankwise::python {

/// NumPy views that keep the batch alive: a dict, or a list if the arrays have no names.
nb::object to_numpy(Batch batch);

/// Calls `produce(job)` for each task. The caller keeps it alive: a reference from here would hide
/// a cycle from the garbage collector.
std::unique_ptr<data::Producer> python_producer(nb::handle produce);

// These are called by bind_data.
/// Plans and cursors.
void bind_data_order(nb::module_& module);
/// Pools, and what runs where batches are made.
void bind_data_worker(nb::module_& module);

}  // namespace rankwise::python
