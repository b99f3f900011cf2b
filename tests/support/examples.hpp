/// Random calls of any operation, made from its declaration alone.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "fusegrad/runtime.hpp"
#include "kernels/ops/ports.hpp"

namespace fusegrad::test {

/// Arrays by name, as float64 whatever their type.
using Numbers = std::map<std::string, std::vector<double>>;

struct ExampleSizes {
  int d = 3;
  int k = 2;
  int items = 7;
  int others = 3;  ///< The second set, or the groups
  /// Bit i makes port i one for all, if it can be.
  unsigned shared = 0;
};

class Example {
 public:
  /// An example has every real input, and a loss's gradient at every output.
  Example(Operation its_operation, const ExampleSizes& sizes, unsigned seed);

  /// Whether the operation can be called at this d.
  static bool suits(const Operation& operation, int dim);

  /// The inputs that have gradients.
  [[nodiscard]] std::vector<std::string> wrt() const;

  [[nodiscard]] Numbers run(const Runtime& runtime, const std::vector<std::string>& wanted,
                            Precision precision = Precision::f64) const;

  /// The inputs in their ports' types, and views of those.
  [[nodiscard]] Results typed(Precision precision) const;
  [[nodiscard]] ArrayViews views_of(const Results& arrays) const;

  /// The loss whose gradients the example has, at these results.
  [[nodiscard]] double loss(const Numbers& results) const;

  /// Returns this call with one input moved by `step` times `direction`.
  [[nodiscard]] Example moved(const std::string& input, const std::vector<double>& direction,
                              double step) const;

  /// A random way in which an input can move.
  [[nodiscard]] std::vector<double> direction(const std::string& input, unsigned seed) const;

  Operation operation;
  Numbers inputs;
  std::map<std::string, std::vector<std::size_t>> shapes;
};

Numbers as_numbers(const Results& results);

/// Marks an operation, so that its examples have two senders that drift.
Operation with_drift(Operation operation);

/// Every operation, with each cost and rule that it takes, and a name for messages.
std::map<std::string, Operation> every_operation();

/// Adds those that have gradients.
std::vector<std::string> with_optional_outputs(const Operation& operation, std::vector<std::string> names);

}  // namespace fusegrad::test
