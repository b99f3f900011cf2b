#include "engine/backends/reference/item.hpp"

namespace fusegrad::engine::reference {

using kernels::Form;

bool Item::is_float64(int port, bool gradient) const {
  return precision_ == Precision::f64 ||
         (!gradient && (ports_[port].form == Form::mean || ports_[port].form == Form::float64));
}

Matrix Item::read_port(int port, bool gradient) const {
  const kernels::Operand& from = (gradient ? job.gradients : job.values)[port];
  return (is_float64(port, gradient) ? read<double> : read<float>)(from, row, job.sizes[ports_[port].height],
                                                                   job.sizes[ports_[port].width]);
}

Matrix Item::input(std::string_view name) const {
  Matrix values = read_port(position(name), false);
  if (!values.allFinite()) throw Fault{Status::not_finite};
  return values;
}

Gaussian Item::gaussian(std::string_view mean, std::string_view cov, bool allow_unmeasured) const {
  return screen({read_port(position(mean), false), read_port(position(cov), false)}, allow_unmeasured);
}

Matrix Item::gradient_at(std::string_view name) const {
  const Matrix given = read_port(position(name), true);
  return ports_[position(name)].form == Form::symmetric ? symmetric_part(given) : given;
}

Output Item::output(int port, bool gradient) const {
  const kernels::Operand& to = (gradient ? job.gradients : job.values)[port];
  return is_float64(port, gradient) ? Output(to.as<double>(), row, to.stride)
                                    : Output(to.as<float>(), row, to.stride);
}

void Item::write(int port, bool gradient, const Matrix& value) const {
  output(port, gradient).write((ports_[port].form == Form::symmetric ? symmetric_part(value) : value).data());
}

void Item::set_unmeasured(std::string_view name, Eigen::Index axis) const {
  const int port = position(name);
  output(port, false).write_infinity(axis * (job.sizes[ports_[port].width] + 1));
}

std::vector<Output> Item::results() const {
  std::vector<Output> all;
  for (int port = 0; port < std::ssize(ports_); ++port) {
    if (ports_[port].differentiable) all.push_back(output(port, ports_[port].role < PortRole::output));
  }
  return all;
}

}  // namespace fusegrad::engine::reference
