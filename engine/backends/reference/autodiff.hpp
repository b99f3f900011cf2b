/// Reverse-mode differentiation of matrix formulas, so that the reference needs no closed forms.
#pragma once

#include <deque>
#include <functional>

#include "engine/backends/reference/maths.hpp"

namespace fusegrad::engine::reference {

class Recording;

/// A matrix that remembers how it was made. A number is a matrix of one entry.
struct Traced {
  struct Node {
    Matrix value;
    Matrix gradient;
    std::function<void(const Matrix& gradient)> pull_back;
  };

  Recording* recording;
  Node* node;

  [[nodiscard]] const Matrix& value() const { return node->value; }
  [[nodiscard]] Matrix& gradient() const { return node->gradient; }
};

class Recording {
 public:
  Traced add(Matrix value, std::function<void(const Matrix& gradient)> pull_back = {});

  /// Once the results' gradients have been set.
  void pull_back();

 private:
  std::deque<Traced::Node> nodes_;
};

Traced operator+(Traced a, Traced b);
Traced operator-(Traced a, Traced b);
Traced operator*(Traced a, Traced b);
Traced operator*(Number factor, Traced a);
Traced scaled(Traced factor, Traced a);
Traced transpose(Traced a);
Traced sandwich(Traced a, Traced x);

/// Of a symmetric matrix. Each throws `Fault` unless it is positive definite.
Traced inverse(Traced a, const Limits& limits);
Traced log_det(Traced a, const Limits& limits);

}  // namespace fusegrad::engine::reference
