#include "engine/variables.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "engine/router.hpp"
#include "engine/shapes.hpp"

namespace fusegrad {
namespace engine {
namespace {

constexpr std::array kTypeNames{"float64", "float32", "indices", "statuses"};
constexpr std::array kTypeSizes{sizeof(double), sizeof(float), sizeof(Index), sizeof(Status)};

}  // namespace

Variable::Variable(VarType type, std::vector<std::size_t> shape, const Gpu* gpu)
    : type_(type),
      shape_(std::move(shape)),
      gpu_(gpu),
      buffer_(gpu != nullptr ? gpu->allocate(std::max<std::size_t>(bytes(), 1)) : allocate_on_host(bytes())) {
}

std::size_t Variable::size() const {
  return std::reduce(shape_.begin(), shape_.end(), std::size_t{1}, std::multiplies{});
}

std::size_t Variable::bytes() const { return size() * kTypeSizes[static_cast<int>(type_)]; }

void Variable::write(const void* values) {
  if (size() == 0) return;
  if (gpu_ == nullptr) return static_cast<void>(std::memcpy(buffer_.get(), values, bytes()));
  const auto queue = gpu_->queue(nullptr);
  queue->upload(buffer_.get(), values, bytes());
  queue->wait();
}

void Variable::read(void* values) const {
  if (size() == 0) return;
  if (gpu_ == nullptr) return static_cast<void>(std::memcpy(values, buffer_.get(), bytes()));
  const auto queue = gpu_->queue(nullptr);
  queue->download(values, buffer_.get(), bytes());
  queue->wait();
}

void Variable::move_to(const Gpu* gpu) {
  if (gpu == gpu_) return;
  Variable moved(type_, shape_, gpu);
  gpu == nullptr ? read(moved.buffer_.get()) : moved.write(buffer_.get());
  gpu_ = gpu;
  buffer_ = std::move(moved.buffer_);
}

Variable& Variables::named(const std::string& name) const {
  if (const auto found = by_name.find(name); found != by_name.end()) return *found->second;
  std::string known;
  for (const auto& [other, variable] : by_name)
    known.append(known.empty() ? "; there are " : ", ").append(other);
  throw std::invalid_argument("there is no variable named '" + name + "'" + known);
}

Variable& Variables::named(const std::string& name, VarType type) const {
  Variable& variable = named(name);
  if (variable.type() == type) return variable;
  throw std::invalid_argument("the variable '" + name + "' holds " +
                              kTypeNames[static_cast<int>(variable.type())] + ", not " +
                              kTypeNames[static_cast<int>(type)]);
}

}  // namespace engine

template <class T>
void Runtime::set_var(const std::string& name, std::span<const T> values,
                      const std::vector<std::size_t>& shape) const {
  const double size =
      std::reduce(shape.begin(), shape.end(), 1.0, std::multiplies<double>{});  // Cannot wrap round
  if (size != static_cast<double>(values.size())) {
    throw std::invalid_argument("the " + std::to_string(values.size()) + " values of '" + name +
                                "' do not fill its shape");
  }
  const auto variable = std::make_shared<engine::Variable>(engine::kVarType<T>, shape,
                                                           router().backend(context_.routes().cost).gpu());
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
  const engine::Variable& variable = variables_->named(name, engine::kVarType<T>);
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
