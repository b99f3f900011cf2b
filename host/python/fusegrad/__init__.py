"""A gradient engine for Gaussian estimates.

    import fusegrad as fg
    fused = fg.fuse(mean, cov, group, rule="information")
    gradients = fg.gradients(mean, cov, cost="kl", target=(t, T))

`fusegrad.torch`, `fusegrad.dask` and `fusegrad.plot` load on first use, and need those libraries.
"""

import importlib
import typing

from . import _libraries as _libraries  # First, to say why the module below does not load, if it does not.
from ._association import Association, Matches, Score, Scores, assign, associate, match, score
from ._bags import Bag, read_bag
from ._batches import Fused, Gradients, fuse, gradients, newest, pull_back
from ._calibrate import Calibration, CalibrationProgress, UndeterminedWarning, calibrate
from ._channels import ChannelCost, GradientCheck, check_gradient
from ._client import NeighborClient, Variable
from ._communicators import Communicator, InProcessNetwork
from ._consistency import Consistency, consistency
from ._context import (
    Context,
    Routes,
    Runtime,
    VarMeta,
    backends,
    compile,
    default_context,
    init,
    is_initialized,
    route,
)
from ._core import CompileError, Cost, CostTimer, InputError, costs, operations, rules
from ._core import __version__ as __version__
from ._files import Messages, Reject, read_messages, read_poses, read_senders
from ._messages import (
    ControlCommand,
    ControlMessage,
    ExchangeVector,
    FuturePastProbe,
    GradientMessage,
    InfoMessage,
    LossChannel,
    ProcessingMode,
    RejectedMessage,
)
from ._mqtt import MqttCommunicator
from ._node import LossNode, Neighbor, SenderAverage
from ._operations import PairCosts, Results, apply, pairwise, transform, update
from ._shares import Share, make_shares, reconstruct
from ._status import SetAsideWarning, Status
from ._steps import Poses, Replay
from ._tracks import to_common, track

__all__ = [
    "Association",
    "Bag",
    "Calibration",
    "CalibrationProgress",
    "ChannelCost",
    "Communicator",
    "CompileError",
    "Consistency",
    "Context",
    "ControlCommand",
    "ControlMessage",
    "Cost",
    "CostTimer",
    "ExchangeVector",
    "Fused",
    "FuturePastProbe",
    "GradientCheck",
    "GradientMessage",
    "Gradients",
    "InProcessNetwork",
    "InfoMessage",
    "InputError",
    "LossChannel",
    "LossNode",
    "Matches",
    "Messages",
    "MqttCommunicator",
    "Neighbor",
    "NeighborClient",
    "PairCosts",
    "Poses",
    "ProcessingMode",
    "Reject",
    "RejectedMessage",
    "Replay",
    "Results",
    "Routes",
    "Runtime",
    "Score",
    "Scores",
    "SenderAverage",
    "SetAsideWarning",
    "Share",
    "Status",
    "UndeterminedWarning",
    "VarMeta",
    "Variable",
    "apply",
    "assign",
    "associate",
    "backends",
    "calibrate",
    "check_gradient",
    "compile",
    "consistency",
    "costs",
    "default_context",
    "fuse",
    "gradients",
    "init",
    "is_initialized",
    "make_shares",
    "match",
    "newest",
    "operations",
    "pairwise",
    "pull_back",
    "read_bag",
    "read_messages",
    "read_poses",
    "read_senders",
    "reconstruct",
    "route",
    "rules",
    "score",
    "to_common",
    "track",
    "transform",
    "update",
]

if typing.TYPE_CHECKING:
    from . import dask as dask
    from . import plot as plot
    from . import torch as torch
else:

    def __getattr__(name):
        if name in ("dask", "plot", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
