/// What a cost is given and what it returns. A cost is a struct with
///
/// - `kInfo`, its name, its help text and the T that it assumes when a target has none;
/// - `operator()`, from a `Pair` to an `Evaluation`, written in the vocabulary of linalg/ alone;
/// - optionally `offset(parameter, dim)`, a term that the host works out once for the batch.
#pragma once

#include "fusegrad/cost.hpp"
#include "kernels/linalg/array.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/linalg/products.hpp"

namespace fusegrad::kernels {

/// An estimate (m, S) and its target (t, T).
template <class Lane, class Dim>
struct Pair {
  Dim dim;
  const Vector<Wide<Lane>, Dim>& mean;
  const Symmetric<Lane, Dim>& cov;
  const Vector<Wide<Lane>, Dim>& target_mean;
  const Symmetric<Lane, Dim>& target_cov;
  Vector<Lane, Dim> error;  ///< e = m − t, subtracted in float64
  double parameter;
  double offset;  ///< What the cost's `offset` gave, if it has one
};

template <class Lane, class Dim>
struct Evaluation {
  Lane value;
  Vector<Lane, Dim> grad_mean;
  Symmetric<Lane, Dim> grad_cov;
  Lane status;
};

}  // namespace fusegrad::kernels
