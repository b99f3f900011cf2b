#include "kernels/cuda/team/choose.cuh"

namespace fusegrad::kernels {

std::vector<Grid> in_float32_teams(const Launch& launch) { return in_teams_of<float>(launch); }

}  // namespace fusegrad::kernels
