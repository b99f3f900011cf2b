/// A message Z of an object at A says that A L = M Z, with the lever L and the mount M. The best pair makes
/// vec(M)ᵀ K vec(L) largest, where K is the mean of Z ⊗ A (Shah, 2013).
#include "host/calibration/aim.hpp"

#include <cmath>

#include <Eigen/Geometry>
#include <Eigen/SVD>

#include "host/arrays/array_rows.hpp"
#include "host/arrays/estimate_view.hpp"
#include "host/calibration/delays.hpp"

namespace fusegrad::host {
namespace {

using Eigen::Matrix3d;
using Matrix9 = Eigen::Matrix<double, 9, 9>;

Matrix3d matrix_of(const Rotation& rotation) { return Matrix3d(rotation.matrix().data()); }

Matrix3d nearest_rotation(const Eigen::Vector<double, 9>& entries) {
  const Eigen::JacobiSVD<Eigen::MatrixXd> svd(entries.reshaped(3, 3),
                                              Eigen::ComputeFullU | Eigen::ComputeFullV);
  const Matrix3d u = svd.matrixU();
  const Matrix3d v = svd.matrixV();
  return u * Eigen::Vector3d(1, 1, (u * v.transpose()).determinant()).asDiagonal() * v.transpose();
}

class Aim {
 public:
  Aim(const Problem& problem, const Unknowns& unknowns, const Sample& sample, const Orientation& orientation)
      : problem_(problem),
        unknowns_(unknowns),
        sample_(sample),
        orientation_(orientation),
        start_(unknowns_.at(Point::Zero(unknowns_.size()))),
        rows_(unknowns_.senders()) {
    for (const Index row : sample.row) {
      if (sample.status[row] == Status::ok &&
          orientation.count_measured(sample.mean[row], sample.cov[row]) == 3)
        rows_[sample.sender[row]].push_back(row);
    }
  }

  /// Takes the anchor's messages for the objects' orientations.
  void follow(Index anchor) {
    std::vector<Index> objects;
    std::vector<double> times;
    std::vector<double> vectors;
    const double delay = start_.at("delay").values[anchor];
    for (const Index row : rows_[anchor]) {
      const std::optional<Rotation> pose = pose_at(row, delay);
      if (!pose || !std::isfinite(time_of(row, delay))) continue;
      const Rotation seen = *pose * start_of("mount", anchor) * orientation_.in(sample_.mean[row]) *
                            start_of("lever", anchor).inverse();
      objects.push_back(sample_.object[row]);
      times.push_back(time_of(row, delay));
      std::ranges::copy(seen.as(Rotation::Form::vector), std::back_inserter(vectors));
    }
    anchor_.emplace(StateSpace({"rx", "ry", "rz"}), 3, objects, times, vectors);
  }

  bool run(Index sender, Point& point) const {
    constexpr double kCloseEnough = 0.01;
    const std::optional<Eigen::Index> mount = unknowns_.rotation_of("mount", sender);
    const std::optional<Eigen::Index> lever = unknowns_.rotation_of("lever", sender);
    if (!mount && !lever) return false;
    const Fit start{matrix_of(start_of("mount", sender)), matrix_of(start_of("lever", sender)),
                    start_.at("delay").values[sender]};
    const auto fit_at = [&](double delay) {
      return fitted(sender, {start.mount, start.lever, delay}, mount.has_value(), lever.has_value());
    };
    Fit best = fit_at(start.delay);
    const std::optional<Eigen::Index> delay = unknowns_.find("delay", sender, 0);
    if (const Fit found = delay && best.misfit > kCloseEnough ? scan(sender, start.delay, fit_at) : best;
        found.misfit < best.misfit / 4)
      best = found;
    if (!(best.misfit < fitted(sender, start, false, false).misfit / 4)) return false;

    const auto step = [](const Matrix3d& to, const Matrix3d& from) {
      const Eigen::AngleAxisd turn(Matrix3d(to * from.transpose()));
      return Eigen::Vector3d(turn.angle() * turn.axis());
    };
    if (mount) point.segment<3>(*mount) = step(best.mount, start.mount);
    if (lever) point.segment<3>(*lever) = step(best.lever, start.lever);
    if (delay) point[*delay] = best.delay - start.delay;
    return true;
  }

 private:
  static constexpr std::size_t kEnoughRows = 96;

  struct Fit {
    Matrix3d mount;
    Matrix3d lever;
    double delay;
    double misfit = INFINITY;  ///< About the mean square of the angles that are left
  };

  [[nodiscard]] Rotation start_of(const std::string& input, Index sender) const {
    const auto table = start_.find(input);
    return table == start_.end()
               ? Rotation()
               : rotation_in(row_of(table->second.values, sender, table->second.shape.back()));
  }

  /// Objects that stand still are all at the time 0.
  [[nodiscard]] double time_of(Index row, double delay) const {
    return problem_.truth != nullptr || problem_.evidence == Evidence::innovation ? sample_.time[row] - delay
                                                                                  : 0;
  }

  [[nodiscard]] std::optional<Rotation> pose_at(Index row, double delay) const {
    const std::span<const double> own = sample_.pose[row];
    if (own.empty() || !std::isnan(own[0])) return rotation_in(own);
    const PoseTable* table = problem_.settings.poses.get();
    const auto found =
        table != nullptr ? table->at(sample_.sender[row], sample_.time[row] - delay) : std::nullopt;
    return found ? std::optional(rotation_in(std::span(found->values).first(own.size()))) : std::nullopt;
  }

  [[nodiscard]] std::optional<Rotation> object_at(Index row, double delay) const {
    if (const PoseTable* table = anchor_ ? &*anchor_ : problem_.truth) {
      const auto found = table->at(sample_.object[row], time_of(row, delay));
      return found ? std::optional(table->orientation().value_or(orientation_).in(found->values))
                   : std::nullopt;
    }
    const auto means = values_of<double>(problem_.targets, "target_mean");
    const std::size_t first = means.size() > sample_.dim() ? sample_.object[row] * sample_.dim() : 0;
    if (first + sample_.dim() > means.size() || std::isnan(means[first])) return std::nullopt;
    return orientation_.in(means.subspan(first));
  }

  /// From some of the sender's messages. The misfit stays infinite unless a third of those can be compared.
  [[nodiscard]] Fit fitted(Index sender, Fit fit, bool turns_mount, bool turns_lever) const {
    const std::vector<Index>& rows = rows_[sender];
    const std::size_t stride = rows.size() / kEnoughRows + 1;
    Matrix9 k = Matrix9::Zero();
    std::size_t count = 0;
    for (std::size_t at = 0; at < rows.size(); at += stride) {
      const std::optional<Rotation> pose = pose_at(rows[at], fit.delay);
      const std::optional<Rotation> object = object_at(rows[at], fit.delay);
      if (!pose || !object) continue;
      const Matrix3d a = matrix_of(pose->inverse() * *object);
      const Matrix3d z = matrix_of(orientation_.in(sample_.mean[rows[at]]));
      for (Eigen::Index entry = 0; entry < 9; ++entry)
        k.block<3, 3>(entry % 3 * 3, entry / 3 * 3) += z(entry) * a;
      ++count;
    }
    if (count == 0 || 3 * count * stride < rows.size() || !k.allFinite()) return fit;
    if (turns_mount && turns_lever) {
      const Eigen::Vector<double, 9> first =
          Eigen::JacobiSVD<Eigen::MatrixXd>(k, Eigen::ComputeFullV).matrixV().col(0);
      fit.lever = nearest_rotation(std::copysign(1, Matrix3d(first.data()).determinant()) * first);
    }
    for (int round = 0; round < 3; ++round) {
      if (turns_mount) fit.mount = nearest_rotation(k * fit.lever.reshaped());
      if (turns_lever) fit.lever = nearest_rotation(k.transpose() * fit.mount.reshaped());
    }
    fit.misfit = 3 - fit.mount.reshaped().dot(k * fit.lever.reshaped()) / static_cast<double>(count);
    return fit;
  }

  /// Over half of the sender's log each way.
  [[nodiscard]] Fit scan(Index sender, double middle, const auto& fit_at) const {
    double first = INFINITY;
    double last = -INFINITY;
    for (const Index row : sample_.time.empty() ? std::vector<Index>() : rows_[sender]) {
      first = std::fmin(first, sample_.time[row]);
      last = std::fmax(last, sample_.time[row]);
    }
    return fit_at(
        scan_delays(middle, (last - first) / 2, [&](double delay) { return fit_at(delay).misfit; }));
  }

  const Problem& problem_;
  const Unknowns& unknowns_;
  const Sample& sample_;
  Orientation orientation_;
  Tables start_;
  std::vector<std::vector<Index>> rows_;  ///< Each sender's that have a whole orientation
  std::optional<PoseTable> anchor_;
};

}  // namespace

Rotation rotation_in(std::span<const double> pose) {
  const double yaw = pose.empty() ? 0 : pose.back();
  return {Rotation::Form::angles, {pose.size() == 6 ? pose[3] : 0, pose.size() == 6 ? pose[4] : 0, yaw}};
}

bool aim(const Likelihood& everything, Point& point) {
  const Problem& problem = everything.problem();
  const Sample& sample = everything.sample();
  const std::optional<Index> anchor = everything.unknowns().learning().anchor;
  const StateSpace space(problem.settings.names, problem.settings.sensors, problem.settings.motion.measure);
  const bool has_targets = problem.evidence == Evidence::targets;
  if (!space.orientation() || space.common().size() != sample.dim() || (!has_targets && !anchor))
    return false;
  Aim search(problem, everything.unknowns(), sample, *space.orientation());
  if (anchor && !has_targets) search.follow(*anchor);
  bool has_changed = false;
  for (Index sender = 0; sender < everything.unknowns().senders(); ++sender)
    has_changed = search.run(sender, point) || has_changed;
  return has_changed;
}

}  // namespace fusegrad::host
