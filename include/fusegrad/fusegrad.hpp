/// All of fusegrad but fusegrad/eigen.hpp. Start with `Runtime` for arrays, and with `LossNode` for messages.
#pragma once

#include "fusegrad/associate.hpp"
#include "fusegrad/calibrate.hpp"
#include "fusegrad/gradient_checker.hpp"
#include "fusegrad/kept_plan.hpp"
#include "fusegrad/loss_node.hpp"
#include "fusegrad/names.hpp"
#include "fusegrad/neighbor_client.hpp"
#include "fusegrad/runtime.hpp"
#include "fusegrad/tracker.hpp"
