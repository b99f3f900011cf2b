/// All of fusegrad. Start with `Runtime` for arrays, and with `LossNode` for messages.
#pragma once

#include "fusegrad/associate.hpp"
#include "fusegrad/calibrate.hpp"
#include "fusegrad/gradient_checker.hpp"
#include "fusegrad/loss_node.hpp"
#include "fusegrad/neighbor_client.hpp"
#include "fusegrad/runtime.hpp"
#include "fusegrad/tracker.hpp"
