#include "engine/memory/variables.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "engine/memory/workspace.hpp"

namespace fusegrad::engine {

const char* name_of(VarType type) {
  return std::array{"float64", "float32", "indices", "statuses"}[static_cast<int>(type)];
}

std::size_t size_of(VarType type) {
  return std::array{sizeof(double), sizeof(float), sizeof(Index), sizeof(Status)}[static_cast<int>(type)];
}

std::size_t product_of(std::span<const std::size_t> shape) {
  return std::reduce(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{});
}

Variable::Variable(VarType type, std::vector<std::size_t> shape, const Gpu* gpu)
    : type_(type),
      shape_(std::move(shape)),
      gpu_(gpu),
      buffer_(gpu != nullptr ? gpu->allocate(std::max<std::size_t>(bytes(), 1)) : allocate_on_host(bytes())) {
}

std::size_t Variable::size() const { return product_of(shape_); }

std::size_t Variable::bytes() const { return size() * size_of(type_); }

ArrayView Variable::view() const {
  ArrayView array;
  array.data = buffer_.get();
  array.size = size();
  array.type = type_;
  array.writable = true;
  array.shape = shape_;
  return array;
}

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
  throw std::invalid_argument("the variable '" + name + "' holds " + name_of(variable.type()) + ", not " +
                              name_of(type));
}

}  // namespace fusegrad::engine
