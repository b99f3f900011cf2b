/// What the tests that run every benchmark job share.
#pragma once

#include <gtest/gtest.h>

#include "host/benchmark/workload.hpp"
#include "tests/support/matchers.hpp"

namespace fusegrad::test {

/// Compares every result that some job has, bit for bit.
template <class Real>
void expect_same_bits(const Outputs<Real>& got, const Outputs<Real>& want) {
  using All = Outputs<Real>;
  for (const auto field : std::initializer_list<fusegrad::Values<Real> All::*>{
           &All::cost, &All::new_cov, &All::fused_cov, &All::grad_mean, &All::grad_cov,
           &All::grad_target_mean, &All::grad_target_cov, &All::grad_process_noise})
    EXPECT_TRUE(same_bits(got.*field, want.*field));
  for (const auto field : {&All::new_mean, &All::fused_mean}) EXPECT_TRUE(same_bits(got.*field, want.*field));
  for (const auto field : {&All::status, &All::fused_status, &All::member_status})
    EXPECT_EQ(got.*field, want.*field);
  EXPECT_EQ(got.total_cost, want.total_cost);
}

}  // namespace fusegrad::test
