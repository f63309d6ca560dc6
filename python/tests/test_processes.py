"""Several processes on this machine. `mpiexec.gforker` and shared memory open no socket."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

MPIEXEC = shutil.which("mpiexec.gforker")
HLOX = Path(sys.executable).with_name("hlox")
SCRIPT = Path(__file__).with_name("programs_on_devices.py")

needs_mpi = pytest.mark.skipif(MPIEXEC is None, reason="MPICH 5 is not on the PATH")

MODULE = """HloModule total, replica_count=4
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  r = f32[] add(a, b) }
ENTRY e { x = f32[300001] parameter(0)  s = f32[300001] all-reduce(x), to_apply=sum
  r = f32[300001] multiply(x, s) }"""


@pytest.fixture
def launch(tmp_path):
    """Runs a command in some processes, beside `m.hlo`. Gives the exit code and the text."""
    (tmp_path / "m.hlo").write_text(MODULE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"

    def run(*command, processes=2, **changes):
        local = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm", "COORDINATOR": coordinator}
        done = subprocess.run(
            [MPIEXEC, "-n", str(processes), *command],
            cwd=tmp_path,
            env=os.environ | local | {"JAX_NUM_CPU_DEVICES": "2"} | changes,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        return done.returncode, done.stdout + done.stderr

    return run


def jax_program(code):
    prelude = f"import sys; sys.path.append({str(SCRIPT.parent)!r})\n"
    return sys.executable, "-c", prelude + "from programs_on_devices import *\njoin()\n" + code


@needs_mpi
@pytest.mark.parametrize("processes", [2, 4])
def test_the_command_shares_the_devices_out(launch, tmp_path, processes):
    flags = ["--arguments=device-id", "--outputs=out.npz", "--trace=trace.json", "--repeats=3"]
    code, text = launch(HLOX, "run", "m.hlo", *flags, processes=processes)
    assert code == 0, text
    for device in range(4):
        assert set(np.load(tmp_path / f"out.device_{device}.npz")["out0"]) == {6 * device}
    last = processes - 1
    assert f"[p{last}] [3] execute total" in (tmp_path / f"trace.process_{last}.json").read_text()


@needs_mpi
@pytest.mark.parametrize(
    ("second", "words"),
    [
        (MODULE.replace("multiply", "add"), "hold different programs"),
        ("HloModule", "process 1 has failed"),
    ],
    ids=["different", "broken"],
)
def test_the_command_stops_if_another_process_lacks_its_program(launch, tmp_path, second, words):
    (tmp_path / "0.hlo").write_text(MODULE)
    (tmp_path / "1.hlo").write_text(second)
    code, text = launch("sh", "-c", f"exec {HLOX} run $PMI_RANK.hlo")
    assert code != 0
    assert words in text
    assert "out0" not in text


@needs_mpi
def test_two_processes_give_the_bits_of_one(launch, tmp_path, results_on_four_devices):
    code, text = launch(sys.executable, SCRIPT, "two")
    assert code == 0, text
    one, two = np.load(results_on_four_devices["hlox"]), np.load(tmp_path / "two.npz")
    assert len(one) == len(two)
    for name in one:
        np.testing.assert_array_equal(two[name], one[name], strict=True)


@needs_mpi
@pytest.mark.parametrize("moment", ["before", "during"])
def test_a_stopped_process_makes_the_other_time_out(launch, moment):
    code = f"""
import signal, time
def stop(x):
    if jax.process_index() == 1:
        os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(200)  # the signal reaches this thread a little later
    return x
pids = multihost_utils.process_allgather(os.getpid())
step = lambda x: x + lax.psum(jax.pure_callback(stop, x, x), ("a", "b"))
f = jax.jit(manual(step, check_vma=False))
if {moment == "before"}:
    stop(0)
try:
    f(spread(X, "a", "b"))
except jax.errors.JaxRuntimeError as error:
    print(error, flush=True)
os.kill(int(pids[1]), signal.SIGKILL)
os._exit(1)
"""
    _, text = launch(*jax_program(code), HLOX_COLLECTIVE_TIMEOUT="8")
    missing = (
        "process 1 to run"
        if moment == "before"
        else "device 2 of process 1, device 3 of process 1 in all-reduce"
    )
    assert f"slow operation: still waiting for {missing}" in text
    assert f"timed out after 8 s of waiting for {missing}" in text


@needs_mpi
def test_jax_processes_with_different_programs_both_fail(launch):
    code = """
try:
    jax.jit(manual(lambda x: x * lax.psum(x, "b") + jax.process_index()))(spread(X, "a", "b"))
except jax.errors.JaxRuntimeError as error:
    print(f"caught {'hold different programs' in str(error)}", flush=True)
"""
    assert launch(*jax_program(code))[1].count("caught True") == 2


@needs_mpi
def test_an_exception_in_one_process_ends_the_other(launch):
    code = """
x = spread(X, "a", "b")
assert jax.process_index() == 0
x.sum()
"""
    code, text = launch(*jax_program(code))
    assert code != 0
    assert "they are about to" in text


def test_jax_processes_without_a_launcher_are_told_to_use_one(python):
    code = """
import hlox, jax
from jax._src import xla_bridge
jax.devices()
try:
    xla_bridge.make_pjrt_c_api_client("hlox", {"node_id": 0, "num_nodes": 2})
except jax.errors.JaxRuntimeError as error:
    print(error)
"""
    assert "start these with `mpiexec -n 2`" in python(code)
