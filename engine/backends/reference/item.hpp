#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/backends/backend.hpp"
#include "engine/backends/reference/rows.hpp"

namespace fusegrad::engine::reference {

/// One item of a job, with its ports by name. A vector is a matrix of one column, and so is a number.
class Item {
 public:
  Item(const kernels::MapJob& its_job, std::span<const kernels::Port> ports, Precision precision,
       Index its_row)
      : job(its_job),
        limits(precision == Precision::f64 ? kLimits<double> : kLimits<float>),
        row(its_row),
        ports_(ports),
        precision_(precision) {}

  [[nodiscard]] bool has(std::string_view name) const { return job.values[position(name)].data != nullptr; }

  /// The item's number in an input of indices.
  [[nodiscard]] Index index(std::string_view name) const {
    return job.values[position(name)].as<Index>()[row];
  }

  /// Throws `Fault` unless the input is finite.
  [[nodiscard]] Matrix input(std::string_view name) const;
  [[nodiscard]] Gaussian gaussian(std::string_view mean, std::string_view cov,
                                  bool allow_unmeasured = false) const;

  /// The loss's gradient with respect to an output.
  [[nodiscard]] Matrix gradient_at(std::string_view name) const;
  [[nodiscard]] bool wants(std::string_view name) const {
    return job.gradients[position(name)].data != nullptr;
  }

  [[nodiscard]] std::size_t row_size_of_gradient(std::string_view name) const {
    return job.gradients[position(name)].stride;
  }

  /// These take the symmetric part for a symmetric port.
  void set_output(std::string_view name, const Matrix& value) const { write(position(name), false, value); }
  void set_gradient(std::string_view name, const Matrix& value) const { write(position(name), true, value); }

  /// Makes the variance of an axis infinite, in an output that has been set.
  void set_unmeasured(std::string_view name, Eigen::Index axis) const;

  [[nodiscard]] Status& status() const { return job.values[position("status")].as<Status>()[row]; }
  [[nodiscard]] std::vector<Output> results() const;

  const kernels::MapJob& job;
  const Limits& limits;
  Index row;

 private:
  [[nodiscard]] int position(std::string_view name) const { return kernels::position_of(ports_, name); }
  [[nodiscard]] bool is_float64(int port, bool gradient) const;
  [[nodiscard]] Matrix read_port(int port, bool gradient) const;
  [[nodiscard]] Output output(int port, bool gradient) const;
  void write(int port, bool gradient, const Matrix& value) const;

  std::span<const kernels::Port> ports_;
  Precision precision_;
};

/// The job's cost of an estimate whose mean lacks `remainder`, against the item's target.
Evaluation cost_against_target(const Item& item, const Gaussian& estimate, const Vector& remainder,
                               bool at_target);

void to_common(const Item& x);

void predict(const Item& x);

}  // namespace fusegrad::engine::reference
