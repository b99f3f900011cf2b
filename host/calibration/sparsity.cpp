#include "host/calibration/sparsity.hpp"

#include <algorithm>
#include <set>
#include <vector>

namespace fusegrad::host {
namespace {

using Neighbours = std::vector<std::set<Index>>;

/// Each sender is its own neighbour too. The result is empty if an object has more than `most` senders.
Neighbours neighbours_in(const Likelihood& likelihood, std::size_t most) {
  const Sample& sample = likelihood.sample();
  Neighbours all(likelihood.unknowns().senders());
  for (Index sender = 0; std::set<Index> & own : all) own.insert(sender++);
  if (likelihood.problem().evidence == Evidence::targets) return all;
  Neighbours of_groups(sample.size());
  for (std::size_t i = 0; i < sample.size(); ++i) of_groups[sample.group[i]].insert(sample.sender[i]);
  for (const std::set<Index>& together : of_groups) {
    for (const Index sender : together) {
      all[sender].insert(together.begin(), together.end());
      if (all[sender].size() > most) return {};
    }
  }
  return all;
}

/// Senders of one colour have no neighbour in common.
std::vector<std::size_t> colours_of(const Neighbours& neighbours) {
  std::vector<std::size_t> colours;
  for (const std::set<Index>& own : neighbours) {
    std::set<std::size_t> taken;
    for (const Index near : own) {
      for (const Index other : neighbours[near]) {
        if (std::cmp_less(other, colours.size())) taken.insert(colours[other]);
      }
    }
    std::size_t colour = 0;
    while (taken.contains(colour)) ++colour;
    colours.push_back(colour);
  }
  return colours;
}

}  // namespace

std::optional<Eigen::MatrixXd> sparse_hessian(
    const Likelihood& likelihood, const Whitening& whitening, std::size_t most_columns,
    const std::function<Eigen::MatrixXd(const Eigen::MatrixXd&)>& times) {
  const Neighbours neighbours = neighbours_in(likelihood, most_columns);
  if (neighbours.empty()) return {};
  const std::vector<std::size_t> colours = colours_of(neighbours);
  const Eigen::Index size = whitening.directions.cols();
  std::vector<std::vector<Eigen::Index>> of_senders(neighbours.size());
  std::vector<Eigen::Index> shared;
  std::size_t widest = 0;
  for (Eigen::Index j = 0; j < size; ++j) {
    const Index sender =
        likelihood.unknowns()[Eigen::SparseMatrix<double>::InnerIterator(whitening.directions, j).row()]
            .sender;
    (sender == kAllSenders ? shared : of_senders[sender]).push_back(j);
    if (sender != kAllSenders) widest = std::max(widest, of_senders[sender].size());
  }
  const std::size_t count = shared.size() + (std::ranges::max(colours) + 1) * widest;
  if (count > most_columns) return {};

  const auto probe_of = [&](std::size_t sender, std::size_t own) {
    return static_cast<Eigen::Index>(shared.size() + colours[sender] * widest + own);
  };
  Eigen::MatrixXd probes = Eigen::MatrixXd::Zero(size, static_cast<Eigen::Index>(count));
  for (Eigen::Index k = 0; k < std::ssize(shared); ++k) probes(shared[k], k) = 1;
  for (std::size_t sender = 0; sender < of_senders.size(); ++sender) {
    for (std::size_t own = 0; const Eigen::Index j : of_senders[sender])
      probes(j, probe_of(sender, own++)) = 1;
  }
  const Eigen::MatrixXd images = times(probes);
  Eigen::MatrixXd hessian = Eigen::MatrixXd::Zero(size, size);
  for (std::size_t sender = 0; sender < of_senders.size(); ++sender) {
    for (std::size_t own = 0; own < of_senders[sender].size(); ++own) {
      for (const Index near : neighbours[sender])
        hessian(of_senders[near], of_senders[sender][own]) = images(of_senders[near], probe_of(sender, own));
    }
  }
  for (Eigen::Index k = 0; k < std::ssize(shared); ++k) {
    hessian.col(shared[k]) = images.col(k);
    hessian.row(shared[k]) = images.col(k).transpose();
  }
  return hessian;
}

}  // namespace fusegrad::host
