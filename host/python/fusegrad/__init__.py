"""A gradient engine for Gaussian estimates.

    import fusegrad as fg
    fused = fg.fuse(mean, cov, group, rule="information")
    gradients = fg.gradients(mean, cov, cost="kl", target=(t, T))

`fusegrad.torch`, `fusegrad.dask` and `fusegrad.plot` load on first use, and need those libraries.
"""

import importlib
import typing

# This comes first, to say why the compiled module does not load, if it does not.
from ._base import libraries as _libraries  # noqa: F401

# isort: split
from . import _core, _pickles
from ._arguments.replay import Replay
from ._base.status import SetAsideWarning, Status
from ._core import CompileError, Cost, CostTimer, InputError, costs, operations, rules
from ._engine.context import (
    Context,
    Routes,
    backends,
    compile,
    default_context,
    init,
    is_initialized,
    route,
)
from ._engine.poses import Poses
from ._functions.association import (
    Association,
    Matches,
    Score,
    Scores,
    TrackScore,
    assign,
    associate,
    match,
    score,
)
from ._functions.calibration import Calibration, CalibrationProgress, UndeterminedWarning, calibrate
from ._functions.consistency import Consistency, consistency
from ._functions.fit import SenderFit, sender_fit
from ._functions.fusion import fuse, gradients, pull_back
from ._functions.newest import newest
from ._functions.operations import apply, pairwise, to_common, track, transform, update
from ._functions.results import Fused, Gradients, PairCosts, Results
from ._functions.shares import Share, make_shares, reconstruct
from ._functions.tracker import Tracker, TrackStates, TrackUpdates
from ._functions.variables import Runtime, VarMeta
from ._network.channels import ChannelCost, GradientCheck, check_gradient
from ._network.client import NeighborClient, Variable
from ._network.communicators import Communicator, InProcessNetwork
from ._network.messages import (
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
from ._network.mqtt import MqttCommunicator
from ._network.node import LossNode, Neighbor, SenderAverage
from ._ros.bags import Bag, read_bag
from ._tables.files import Messages, Reject, read_messages, read_poses, read_senders

__version__ = _core.VERSION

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
    "SenderFit",
    "SetAsideWarning",
    "Share",
    "Status",
    "TrackScore",
    "TrackStates",
    "TrackUpdates",
    "Tracker",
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
    "sender_fit",
    "to_common",
    "track",
    "transform",
    "update",
]

_pickles.register({name: globals()[name] for name in __all__})

if typing.TYPE_CHECKING:
    from . import dask as dask
    from . import plot as plot
    from . import torch as torch
else:

    def __getattr__(name):
        if name in ("dask", "plot", "torch"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
