#include "fusegrad/eigen.hpp"

#include <array>

#include "tests/api/support.hpp"

namespace fusegrad::test {
namespace {

using Eigen::Matrix2d;
using Eigen::Vector2d;

class EigenViews : public OnTheCpu {
 protected:
  const Vector2d position{1, 2};
  const Matrix2d noise{{2, 1}, {1, 3}};
};

TEST_F(EigenViews, TakeAMatrixInEitherStorageOrder) {
  const Eigen::Matrix<double, 3, 2> by_columns{{1, 2}, {3, 4}, {5, 6}};
  const Eigen::Matrix<double, 3, 2, Eigen::RowMajor> by_rows = by_columns;
  Eigen::MatrixXd larger = Eigen::MatrixXd::Zero(4, 5);
  larger.block<2, 3>(1, 2) = by_columns.transpose();
  const auto corner = larger.block<2, 3>(1, 2);
  for (const View<double>& matrix :
       {View<double>(by_columns), View<double>(by_rows), View<double>(corner.transpose())}) {
    const Eigen::Vector3d at_result{1, 0, -1};
    const auto found = Plan::transform().run(
        runtime, {.mean = position, .cov = noise, .matrix = matrix, .grad_new_mean = at_result},
        {.grad_matrix = true});
    EXPECT_EQ(vector_at<3>(found.new_mean, 0), by_columns * position);
    EXPECT_EQ(matrix_at<3>(found.new_cov, 0), by_columns * noise * by_columns.transpose());
    EXPECT_EQ(matrix_at(found.grad_matrix, 0), at_result * position.transpose());
  }
}

TEST_F(EigenViews, TakeTheMembersOfStructs) {
  struct Sighting {
    Index object;
    Vector2d position;
    char tag;
    Matrix2d noise;
    std::array<double, 4> plain_noise;
    Matrix2d turn;
  };
  const Matrix2d quarter{{0, -1}, {1, 0}};
  const std::vector<Sighting> seen{{1, position, 'a', noise, {2, 1, 1, 3}, quarter},
                                   {0, 5 * position, 'b', noise, {2, 1, 1, 3}, 2 * quarter},
                                   {1, 3 * position, 'c', noise, {2, 1, 1, 3}, quarter}};
  const Plan fusion = Plan::fuse({.fusion = Rule::average});
  for (const View<double>& cov : {members(seen, &Sighting::noise), members(seen, &Sighting::plain_noise)}) {
    const auto found = fusion.run(
        runtime,
        {.mean = members(seen, &Sighting::position), .cov = cov, .group = members(seen, &Sighting::object)});
    EXPECT_EQ(as_columns<2>(found.fused_mean), Matrix2d({{5, 2}, {10, 4}}));
    EXPECT_EQ(matrix_at<2>(found.fused_cov, 1), noise);
  }
  const auto turned = Plan::transform().run(
      runtime,
      {.mean = members(seen, &Sighting::position), .cov = noise, .matrix = members(seen, &Sighting::turn)});
  EXPECT_EQ(vector_at<2>(turned.new_mean, 1), Vector2d(-20, 10));

  const std::vector<Sighting> none;
  EXPECT_THAT(fusion
                  .run(runtime, {.mean = members(none, &Sighting::position),
                                 .cov = members(none, &Sighting::noise),
                                 .group = members(none, &Sighting::object)})
                  .count,
              ElementsAre());
}

TEST_F(EigenViews, TakeVectorsOfVectorsAndTheRowsOrColumnsOfAMatrix) {
  const Eigen::Matrix2Xd columns{{1, 2, 3}, {4, 5, 6}};
  const Eigen::MatrixX2d rows = columns.transpose();
  const std::vector<Vector2d> vectors(columns.colwise().begin(), columns.colwise().end());
  const std::vector<Eigen::Matrix2f> covs(3, noise.cast<float>());
  const Eigen::Matrix2Xd with_times{{0, 1, 2}, {9, 9, 9}};
  for (const View<double>& means : {each_column(columns), each_row(rows), View<double>(vectors)}) {
    const auto found = runtime.to_common<float>(
        {}, {.mean = means, .cov = covs, .time = with_times.row(0), .bias = position.transpose()});
    EXPECT_EQ(as_columns(found.new_mean), columns.colwise() - position);
    EXPECT_EQ(as_columns<1>(found.new_time), with_times.row(0));
  }
}

TEST_F(EigenViews, RefuseToGuessWhichWayAMatrixHoldsItsVectors) {
  expect_refusal([&] { static_cast<void>(runtime.invert({}, {.mean = noise, .cov = noise})); },
                 "each_row or each_column");
}

TEST_F(EigenViews, RefuseAMapOfOtherSizesOrOfNoItem) {
  const auto found = runtime.invert({}, {.mean = position, .cov = noise});
  expect_refusal([&] { vector_at<3>(found.new_mean, 0); }, "2 × 1");
  expect_refusal([&] { vector_at(found.new_cov, 0); }, "2 × 2");
  expect_refusal<std::out_of_range>([&] { matrix_at<2>(found.new_cov, 1); }, "no item 1");
}

}  // namespace
}  // namespace fusegrad::test
