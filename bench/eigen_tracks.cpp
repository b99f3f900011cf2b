/// A Kalman filter by blocks, and the one sweep back that gives the gradient of its summed cost (Koopman and
/// Shephard, 1992).
#include <cmath>
#include <numbers>
#include <stdexcept>
#include <vector>

#include <Eigen/Dense>

#include "eigen_loops.hpp"

namespace fusegrad::bench {
namespace {

template <int D>
class TrackLoop {
 public:
  TrackLoop(const EigenTracks& tracks, Gradients<>& out) : in_(tracks), out_(out), records_(tracks.length) {}

  double run() {
    double grad_noise = 0;
    for (std::size_t first = 0; first < in_.time.size(); first += in_.length) {
      filter(first);
      grad_noise += pull_back(first);
    }
    return grad_noise;
  }

 private:
  using Vector = Eigen::Matrix<double, D, 1>;
  using Matrix = Eigen::Matrix<double, D, D>;

  /// The gains of the position and the velocity, C⁻¹ and C⁻¹e.
  struct Record {
    Matrix gain_x, gain_v, inverse;
    Vector weighted_error;
  };

  void filter(std::size_t first) {
    Vector x = Vector::Map(&in_.positions.mean[first * D]);
    Vector v = Vector::Zero();
    Matrix xx = Matrix::Map(&in_.positions.cov[first * D * D]);
    Matrix vx = Matrix::Zero();
    Matrix vv = in_.initial_variance * Matrix::Identity();
    out_.cost[first] = 0;
    for (std::size_t i = first + 1; i < first + in_.length; ++i) {
      const double dt = in_.time[i] - in_.time[i - 1];
      x += dt * v;
      xx += dt * (vx + vx.transpose() + dt * vv);
      vx += dt * vv;
      xx.diagonal().array() += in_.process_noise * dt * dt * dt / 3;
      vx.diagonal().array() += in_.process_noise * dt * dt / 2;
      vv.diagonal().array() += in_.process_noise * dt;

      const auto noise = Matrix::Map(&in_.positions.cov[i * D * D]);
      const Matrix c = xx + noise;
      const Vector e = Vector::Map(&in_.positions.mean[i * D]) - x;
      Record& now = records_[i - first];
      now.inverse = c.inverse();
      now.weighted_error = now.inverse * e;
      now.gain_x = xx * now.inverse;
      now.gain_v = vx * now.inverse;
      x += now.gain_x * e;
      v += now.gain_v * e;
      const Matrix lost = now.gain_v * vx.transpose();
      const Matrix left = now.gain_x * noise;
      vv -= 0.5 * (lost + lost.transpose());
      xx = 0.5 * (left + left.transpose());
      vx = now.gain_v * noise;
      out_.cost[i] =
          (e.dot(now.weighted_error) + std::log(c.determinant()) + D * std::log(2 * std::numbers::pi)) / 2;
    }
  }

  double pull_back(std::size_t first) {
    Vector rx = Vector::Zero();
    Vector rv = Vector::Zero();
    Matrix xx = Matrix::Zero();
    Matrix vx = Matrix::Zero();
    Matrix vv = Matrix::Zero();
    double sum = 0;
    for (std::size_t i = first + in_.length - 1; i > first; --i) {
      const Record& now = records_[i - first];
      const Matrix top = xx * now.gain_x + vx.transpose() * now.gain_v;
      const Matrix bottom = vx * now.gain_x + vv * now.gain_v;
      const Vector u = now.weighted_error - now.gain_x.transpose() * rx - now.gain_v.transpose() * rv;
      const Matrix spread = now.inverse + now.gain_x.transpose() * top + now.gain_v.transpose() * bottom;
      Vector::Map(&out_.grad_mean[i * D]) = u;
      Matrix::Map(&out_.grad_cov[i * D * D]) = 0.5 * (spread - u * u.transpose());
      rx += u;
      xx += 0.5 * (spread + spread.transpose()) - (top + top.transpose());
      vx -= bottom;

      const double dt = in_.time[i] - in_.time[i - 1];
      sum += dt / 2 *
             (dt * dt / 3 * (xx.trace() - rx.dot(rx)) + dt * (vx.trace() - rx.dot(rv)) + vv.trace() -
              rv.dot(rv));
      rv += dt * rx;
      vv += dt * (vx + vx.transpose() + dt * xx);
      vx += dt * xx;
    }
    Vector::Map(&out_.grad_mean[first * D]) = -rx;
    Matrix::Map(&out_.grad_cov[first * D * D]) = 0.5 * (xx - rx * rx.transpose());
    return sum;
  }

  const EigenTracks& in_;
  Gradients<>& out_;
  std::vector<Record> records_;
};

}  // namespace

double eigen_innovation(const EigenTracks& tracks, Gradients<>& out) {
  switch (tracks.positions.dim) {
    case 2: return TrackLoop<2>(tracks, out).run();
    case 3: return TrackLoop<3>(tracks, out).run();
    case 4: return TrackLoop<4>(tracks, out).run();
    default: throw std::invalid_argument("there is no Eigen filter for this dimension");
  }
}

}  // namespace fusegrad::bench
