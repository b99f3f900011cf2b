/// Messages cross into Python as records: tuples of plain values, which `_network/tuples.py` reads and
/// writes.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "fusegrad/communicator.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {

/// (name, mode)
nb::tuple record_of(const Channel& channel);
Channel channel_of(nb::handle record);

/// (mean, cov), both flat
nb::tuple record_of(const Estimate& estimate);
Estimate estimate_of(nb::handle record);

/// (cost or None, grad_mean, grad_cov), both flat
Gradient gradient_of(nb::handle record);

/// (kind, sender, receiver, object, and the rest of that kind's fields)
nb::tuple record_of(const Message& message);
nb::list records_of(const std::vector<Message>& messages);
std::vector<Message> messages_of(nb::handle records);

/// A communicator that calls a Python object's `receive()`, `send(records)` and `wait(seconds)`.
std::shared_ptr<Communicator> communicator_of(nb::object link);

/// From a function that gives seconds. It is empty for None.
Clock clock_of(const std::optional<nb::callable>& seconds);

/// Anything above a century counts as a century, so that infinity can be given.
std::chrono::nanoseconds from_seconds(double seconds);

}  // namespace fusegrad::python
