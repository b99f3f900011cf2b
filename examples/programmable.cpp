/// Writes a cost in a line, and chains fusion, that cost and the pull-back on named variables.
#include <iostream>
#include <vector>

#include "fusegrad/fusegrad.hpp"

namespace fg = fusegrad;

int main() {
  const fg::Context context = fg::init({.backend = "cpu"});
  const fg::Runtime runtime;
  const fg::Cost keep_low = fg::compile("max(0, m[0] - ceiling)^2", {{{"ceiling", 2.5}}});

  runtime.set_var<double>("mean", std::vector{2.0, 4.0}, {2, 1});
  runtime.set_var<double>("cov", std::vector{1.0, 1.0}, {2, 1, 1});
  runtime.set_var<fg::Index>("group", std::vector{0, 0}, {2});

  runtime.run({.fusion = fg::Rule::information});
  runtime.run(keep_low.with({{"ceiling", 2}}), {{"mean", "fused_mean"},
                                                {"cov", "fused_cov"},
                                                {"grad_mean", "fused_grad_mean"},
                                                {"grad_cov", "fused_grad_cov"}});
  runtime.run({.fusion = fg::Rule::information, .pull_back = true});
  std::cout << "chained " << runtime.get_var<double>("grad_mean")[0] << " on "
            << runtime.get_var_meta("grad_mean").place;

  const fg::RouteScope checked(context, "debug");
  runtime.run({.cost = fg::scaled(keep_low, 2), .fusion = fg::Rule::information});
  std::cout << ", checked " << runtime.get_var<double>("grad_mean")[0] << '\n';
}
