/// All that the cuda back end sees of its kernels.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "kernels/cuda/arguments.cuh"
#include "kernels/cuda/batch/work.hpp"

namespace fusegrad::kernels {

/// A function, and how to launch it.
struct Grid {
  void (*function)(GridArguments);
  BlockShape block;
  std::size_t blocks;  ///< Crews go round until the items are done, so they can do with fewer.
  std::size_t shared_bytes = 0;
  CrewMemory memory{};
};

/// For so many items, of which a block takes `each`.
constexpr std::size_t blocks_for(Index items, unsigned each) { return (items - 1) / each + 1; }

/// What runs a launch: one grid, or for whole groups perhaps two.
std::vector<Grid> grids_for(const Launch& launch);

// The execution policies that `grids_for` tries. Each returns no grids unless it can take this launch.
std::vector<Grid> in_warps(const Launch& launch);
std::vector<Grid> along_pairs(const Launch& launch);
std::vector<Grid> along_tracks(const Launch& launch);
std::vector<Grid> frames_in_threads(const Launch& launch);
std::vector<Grid> at_a_fixed_size(const Launch& launch);
std::vector<Grid> in_float64_teams(const Launch& launch);
std::vector<Grid> in_float32_teams(const Launch& launch);
std::vector<Grid> in_crews(const Launch& launch);

// What runs a step of a batch. The first two go round until their entries are done.
Grid grid_for(const Assignment& work);
Grid grid_for(const RowJoin& work);
Grid grid_for(const BlockFactorisation& work);

/// Whether this plug-in has kernels for this very d.
bool has_fixed_size(int dim);

/// A function that would be quicker for this launch, but has first to be compiled from cuda/compiled.cuh.
struct Uncompiled {
  std::string name;  ///< Empty if there is none
  Grid grid;
};

Uncompiled uncompiled_for(const Launch& launch);

}  // namespace fusegrad::kernels
