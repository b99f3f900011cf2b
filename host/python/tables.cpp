/// Files of messages, through the command line's readers.
#include <algorithm>

#include "host/batch/soundness.hpp"
#include "host/io/input_error.hpp"
#include "host/io/message_table.hpp"
#include "host/python/binding.hpp"

namespace fusegrad::python {
namespace {

/// As Python decodes file names, since an id in a file need not be UTF-8.
nb::object decoded(const std::string& text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "surrogateescape");
}

nb::list ids_of(const host::Numbering& numbering) {
  nb::list ids;
  for (Index number = 0; number < numbering.size(); ++number) ids.append(decoded(numbering[number]));
  return ids;
}

/// The rows of one dimension, as columns.
struct Columns {
  host::Numbering senders;
  host::Numbering objects;
  std::vector<Index> sender;
  std::vector<Index> object;
  std::vector<std::uint64_t> counter;
  std::vector<std::uint64_t> epoch;
  std::vector<double> mean;
  std::vector<double> cov;

  void add(const host::MessageTable& table, const host::MessageTable::Row& row) {
    const host::EstimateView estimate = row.estimate();
    sender.push_back(senders.number(table.sender(row)));
    object.push_back(objects.number(table.object(row)));
    counter.push_back(row.counter);
    epoch.push_back(row.epoch);
    mean.insert(mean.end(), estimate.mean.begin(), estimate.mean.end());
    cov.insert(cov.end(), estimate.cov.begin(), estimate.cov.end());
  }
};

/// That of the first row that some rule could use, or else the first file's.
std::size_t first_sound_dim(const host::MessageTable& table, const Runtime& runtime) {
  const auto has_first_dim = [&](const auto& row) { return row.dim == 0 || row.dim == table.first_dim(); };
  if (std::ranges::all_of(table.rows(), has_first_dim)) return table.first_dim();
  for (const host::MessageTable::Row& row : table.rows()) {
    if (row.dim == 0) continue;
    host::EstimateColumns one;
    one.append(row.estimate());
    const Status fault = host::own_faults(runtime, Rule::information, one, row.dim).front();
    if (fault == Status::ok || fault == Status::not_positive_definite) return row.dim;
  }
  return table.first_dim();
}

nb::tuple read_messages(const std::vector<std::string>& paths, bool keep_all, std::size_t dim,
                        const Runtime& runtime) {
  Columns columns;
  std::vector<host::Reject> rejects;
  {
    const nb::gil_scoped_release released;
    host::MessageTable table(paths, keep_all ? host::Keep::all : host::Keep::newest, runtime);
    if (dim == 0) dim = first_sound_dim(table, runtime);
    for (const host::MessageTable::Row& row : table.rows()) {
      if (row.dim == 0) continue;
      row.dim == dim ? columns.add(table, row) : table.set_aside(row, Status::dimension_mismatch);
    }
    rejects = table.take_rejects();
  }
  nb::list listed;
  for (const host::Reject& reject : rejects) {
    listed.append(nb::make_tuple(paths[reject.file], reject.line, decoded(reject.sender),
                                 decoded(reject.object), decoded(reject.counter),
                                 static_cast<int>(reject.reason), decoded(reject.cause)));
  }
  const std::size_t rows = columns.sender.size();
  return nb::make_tuple(to_numpy(std::move(columns.mean), {rows, dim}),
                        to_numpy(std::move(columns.cov), {rows, dim, dim}),
                        to_numpy(std::move(columns.sender)), to_numpy(std::move(columns.object)),
                        to_numpy(std::move(columns.counter)), to_numpy(std::move(columns.epoch)),
                        ids_of(columns.senders), ids_of(columns.objects), listed);
}

}  // namespace

void bind_tables(nb::module_& module) {
  const nb::exception<host::InputError> registered(module, "InputError", PyExc_ValueError);
  module.def("read_messages", &read_messages);
}

}  // namespace fusegrad::python
