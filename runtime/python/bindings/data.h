#pragma once

#include <memory>

#include "bindings.h"
#include "data/producer.h"

namespace rankwise::python {

/// NumPy views that keep the batch alive: a dict, or a list if the arrays have no names.
nb::object to_numpy(Batch batch);

/// Calls `produce(job)` for each task. The caller keeps it alive: a reference from here would hide
/// a cycle from the garbage collector.
std::unique_ptr<data::Producer> python_producer(nb::handle produce);

/// What runs where batches are made. Called by bind_data.
void bind_data_worker(nb::module_& module);

}  // namespace rankwise::python
