#include "kernels/cuda/team/choose.cuh"

namespace fusegrad::kernels {

std::vector<Grid> in_float64_teams(const Launch& launch) { return in_teams_of<double>(launch); }

}  // namespace fusegrad::kernels
