#pragma once

#include "kernels/ops/evaluate.hpp"
#include "kernels/ops/frames/to_common.hpp"
#include "kernels/ops/fuse.hpp"
#include "kernels/ops/invert.hpp"
#include "kernels/ops/motion/predict.hpp"
#include "kernels/ops/motion/track.hpp"
#include "kernels/ops/transform.hpp"
#include "kernels/ops/update.hpp"
#include "kernels/type_list.hpp"

namespace fusegrad::kernels {

/// The operations on each item by itself. Every back end, and everything above them, follows this list.
using ItemOperations = TypeList<Evaluate<>, Transform, Update, Invert, ToCommon, Predict>;

/// The operations that a caller can name.
using Operations = Joined<ItemOperations, TypeList<Pairwise, Fuse, Through, Track>>;

/// The operations that a back end maps over items.
using MappedOperations = Joined<ItemOperations, TypeList<PullBackToTarget<>>>;

}  // namespace fusegrad::kernels
