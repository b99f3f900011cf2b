/// Checks that need no test framework. A program goes on after one fails, and then exits with 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <initializer_list>
#include <source_location>
#include <vector>

inline int failures = 0;

inline void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: check failed\n", where.file_name(), where.line());
  ++failures;
}

template <class Real>
bool near(const std::vector<Real>& found, const std::vector<double>& expected) {
  const double tolerance = sizeof(Real) == sizeof(float) ? 1e-5 : 1e-9;
  return std::ranges::equal(found, expected,
                            [&](double a, double b) { return std::abs(a - b) <= tolerance; });
}

template <class Error, class Call>
bool throws(const Call& call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

inline int run_all(std::initializer_list<void (*)()> tests) {
  for (const auto test : tests) {
    try {
      test();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "unexpected exception: %s\n", error.what());
      ++failures;
    }
  }
  return failures == 0 ? 0 : 1;
}
