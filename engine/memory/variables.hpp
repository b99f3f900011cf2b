#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "engine/memory/gpu.hpp"
#include "fusegrad/operation.hpp"

namespace fusegrad::engine {

/// As messages spell it, such as "float64".
const char* name_of(VarType type);

/// In bytes.
std::size_t size_of(VarType type);

std::size_t product_of(std::span<const std::size_t> shape);

/// An array on the host or on a GPU. A GPU works on all of them in its legacy default stream.
class Variable {
 public:
  /// Uninitialised. A null GPU means the host.
  Variable(VarType type, std::vector<std::size_t> shape, const Gpu* gpu);

  [[nodiscard]] VarType type() const { return type_; }
  [[nodiscard]] const std::vector<std::size_t>& shape() const { return shape_; }
  [[nodiscard]] const Gpu* gpu() const { return gpu_; }
  [[nodiscard]] std::size_t size() const;

  template <ArrayElement T>
  [[nodiscard]] std::span<T> values() const {
    return {static_cast<T*>(buffer_.get()), size()};
  }

  /// Returns a view that has the variable's shape.
  [[nodiscard]] ArrayView view() const;

  // From and to the host. Both wait.
  void write(const void* values);
  void read(void* values) const;

  void move_to(const Gpu* gpu);

  /// The largest index plus 1, or 0 if not known. `numbered` and `sorted` describe indices that were set by
  /// hand, and are noted while the host can see them.
  Index numbered = 0;
  bool sorted = false;

 private:
  [[nodiscard]] std::size_t bytes() const;

  VarType type_;
  std::vector<std::size_t> shape_;
  const Gpu* gpu_;
  Buffer buffer_;
};

class Variables {
 public:
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Variable>> by_name;

  /// The last few that runs have replaced, for later runs to use. Freeing one would wait for the GPU.
  std::deque<std::shared_ptr<Variable>> spares;

  /// Throws `std::invalid_argument`, with the known names, for any other name.
  [[nodiscard]] Variable& named(const std::string& name) const;

  /// Throws for an unknown name, and for a variable that holds another type.
  [[nodiscard]] Variable& named(const std::string& name, VarType type) const;
};

}  // namespace fusegrad::engine
