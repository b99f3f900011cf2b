/// Setting and reading a runtime's variables.
#include "engine/memory/variables.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/execute/router.hpp"
#include "engine/plan/check.hpp"

namespace fusegrad {

template <class T>
void Runtime::set_var(const std::string& name, std::span<const T> values,
                      const std::vector<std::size_t>& shape) const {
  const double size =
      std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>{});  // Cannot wrap round
  if (size != static_cast<double>(values.size()))
    engine::refuse("the ", values.size(), " values of '", name, "' do not fill its shape");
  const auto variable =
      std::make_shared<engine::Variable>(kVarType<T>, shape, router().backend(context_.routes().cost).gpu());
  if constexpr (std::is_same_v<T, Index>) {
    variable->numbered = engine::count_numbered(name, values);
    variable->sorted = std::ranges::is_sorted(values);
  }
  variable->write(values.data());
  const std::scoped_lock lock(variables_->mutex);
  variables_->by_name[name] = variable;
}

template <class T>
std::vector<T> Runtime::get_var(const std::string& name) const {
  const std::scoped_lock lock(variables_->mutex);
  const engine::Variable& variable = variables_->named(name, kVarType<T>);
  std::vector<T> values(variable.size());
  variable.read(values.data());
  return values;
}

VarMeta Runtime::get_var_meta(const std::string& name) const {
  const std::scoped_lock lock(variables_->mutex);
  const engine::Variable& variable = variables_->named(name);
  return {.shape = variable.shape(),
          .precision = variable.type(),
          .place = variable.gpu() != nullptr ? std::string("cuda:").append(std::to_string(router().device()))
                                             : "host"};
}

void Runtime::del_var(const std::string& name) const {
  const std::scoped_lock lock(variables_->mutex);
  static_cast<void>(variables_->named(name));
  variables_->by_name.erase(name);
  variables_->spares.clear();
}

void Runtime::clear() const {
  const std::scoped_lock lock(variables_->mutex);
  variables_->by_name.clear();
  variables_->spares.clear();
}

template void Runtime::set_var(const std::string&, std::span<const double>,
                               const std::vector<std::size_t>&) const;
template void Runtime::set_var(const std::string&, std::span<const float>,
                               const std::vector<std::size_t>&) const;
template void Runtime::set_var(const std::string&, std::span<const Index>,
                               const std::vector<std::size_t>&) const;
template void Runtime::set_var(const std::string&, std::span<const Status>,
                               const std::vector<std::size_t>&) const;
template std::vector<double> Runtime::get_var(const std::string&) const;
template std::vector<float> Runtime::get_var(const std::string&) const;
template std::vector<Index> Runtime::get_var(const std::string&) const;
template std::vector<Status> Runtime::get_var(const std::string&) const;

}  // namespace fusegrad
