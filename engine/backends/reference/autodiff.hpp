/// Reverse-mode differentiation of matrix formulas, so that the reference needs no closed forms.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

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

  /// Runs `work`, and keeps only its results. The pull-back runs it again.
  std::vector<Traced> checkpoint(const std::function<std::vector<Traced>()>& work);

  /// Once the results' gradients have been set. It goes back as far as the node `first`.
  void pull_back(std::size_t first = 0);

  /// Forgets all that is recorded while it lives.
  class Trial {
   public:
    explicit Trial(Recording& recording) : nodes_(recording.nodes_), first_(nodes_.size()) {}
    Trial(const Trial&) = delete;
    Trial& operator=(const Trial&) = delete;
    ~Trial() { nodes_.resize(first_); }

    [[nodiscard]] std::size_t first() const { return first_; }

   private:
    std::deque<Traced::Node>& nodes_;
    std::size_t first_;
  };

 private:
  std::deque<Traced::Node> nodes_;
};

Traced operator+(Traced a, Traced b);
Traced operator-(Traced a, Traced b);
Traced operator*(Traced a, Traced b);
Traced operator*(Number factor, Traced a);
Traced scaled(Traced factor, Traced a);
Traced transpose(Traced a);
Traced reciprocal(Traced number);
Traced diagonal_matrix(Traced entries);
/// Puts `a` into a matrix of zeros, with its first entry at that row and column.
Traced placed(Traced a, Eigen::Index height, Eigen::Index width, Eigen::Index row = 0,
              Eigen::Index column = 0);
Traced part(Traced a, const Axes& rows, const Axes& columns = {0});
Traced sandwich(Traced a, Traced x);

/// Functions of a symmetric matrix. Each throws `Fault` unless the matrix is positive definite.
Traced inverse(Traced a, const Limits& limits);
Traced log_det(Traced a, const Limits& limits);
Traced cholesky_root(Traced a, const Limits& limits);

struct TracedGaussian {
  Traced mean;
  Traced cov;
};

}  // namespace fusegrad::engine::reference
