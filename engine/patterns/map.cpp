#include <algorithm>

#include "engine/patterns/patterns.hpp"

namespace fusegrad::engine {

void Launcher::map(MappedOperation operation, const MapJob& job, Items items) const {
  if (backend.is_reference()) return reference::map(operation, job, items);
  const int dim = std::max(job.sizes.d(), job.sizes.k());
  kernels::in_precision(operation.precision, [&]<class Real>(Real) {
    kernels::Slots scratch = job.formula.tape.counts;
    scratch.number += job.models.slots * (sizeof(Real) == 4 ? 2 : 1);  // A model works in float64.
    kernels::MappedOperations::visit(operation.position, [&]<class Op>(Op) {
      run<Real>(kernels::Map<Op, Real>{job}, items, dim * dim, dim, scratch);
    });
  });
}

}  // namespace fusegrad::engine
