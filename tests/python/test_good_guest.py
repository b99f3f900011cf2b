"""The package in a process that exits, forks or is interrupted during a call."""

import pytest
from support import python

START = """
import os, signal, threading, time
import numpy as np
import fusegrad as fg

mean, cov = np.ones((200_000, 3)), np.tile(np.eye(3), (200_000, 1, 1))
started = threading.Event()

def work():
    while True:
        fg.gradients(mean, cov, expr="kl + m[0]")
        started.set()
"""
IN_A_THREAD = START + "threading.Thread(target=work, daemon=True).start()\nstarted.wait()\n"


def test_a_daemon_thread_inside_a_call_lets_the_interpreter_exit():
    for _ in range(3):
        assert python(IN_A_THREAD + "print('done')") == "done\n"


def test_a_child_that_is_forked_during_a_call_can_call():
    source = """
for _ in range(10):
    time.sleep(0.003)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        os._exit(int(fg.gradients(mean, cov, expr="trace + m[0]").cost.mean()))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""
    assert python(IN_A_THREAD + source).split() == ["4"] * 10


def test_ctrl_c_ends_a_call_before_its_last_rows():
    source = """
mean, cov = np.ones((30_000, 24)), np.tile(np.eye(24) + 0.1, (30_000, 1, 1))
keywords = {"cost": "wasserstein", "backend": "reference", "out": None}
keywords["out"] = out = fg.gradients(mean, cov, "trace")
out.cost[:] = -1

def interrupt():
    time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with SIGINT ignored.
threading.Thread(target=interrupt).start()
try:
    fg.gradients(mean, cov, **keywords)
except KeyboardInterrupt:
    print(out.cost[-1])
"""
    assert python(START + source) == "-1.0\n"


def test_it_can_be_imported_before_pytorch():
    pytest.importorskip("torch")
    assert python("import fusegrad, torch; print(torch.ones(2).sum().item())") == "2.0\n"
