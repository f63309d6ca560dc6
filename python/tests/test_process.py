"""hlox within a process: signals, `fork`, and memory over time."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


@jax.jit
def spin(stop):
    """Counts until `stop` is set, which it reads anew on each trip."""
    return lax.while_loop(lambda i: stop[i % stop.size] == 0, lambda i: i + 1, np.uint32(0))


@pytest.fixture
def stop():
    """NumPy's side and JAX's side of a flag that ends `spin`, which is compiled by then."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    host = np.ones(4, np.int32)
    shared = jnp.from_dlpack(host)
    spin(shared)
    host[:] = 0
    # So that a failing test ends.
    timer = threading.Timer(20, host.fill, [1])
    timer.start()
    yield host, shared
    timer.cancel()
    signal.signal(signal.SIGINT, signal.default_int_handler)


def interrupt_soon(then=lambda: None):
    def interrupt():
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
        then()

    threading.Thread(target=interrupt).start()


def test_ctrl_c_stops_an_endless_loop_each_time(stop):
    host, shared = stop
    for _ in range(2):
        interrupt_soon()
        with pytest.raises(KeyboardInterrupt):
            spin(shared)
        assert not host.any()
        # Jupyter does this for each cell.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    assert lax.fori_loop(0, 1000, lambda i, total: total + i, 0) == 499_500


def test_a_handler_of_the_users_own_lets_the_run_finish(stop):
    host, shared = stop
    seen = []
    signal.signal(signal.SIGINT, lambda number, _: seen.append(number))
    interrupt_soon(then=lambda: host.fill(1))
    assert spin(shared) > 0
    assert seen == [signal.SIGINT]


def test_ctrl_c_leaves_other_threads_running(stop):
    host, shared = stop
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(spin, shared)
        interrupt_soon(then=lambda: host.fill(1))
        with pytest.raises(KeyboardInterrupt):
            spin(shared)
        assert other.result() > 0


def test_a_forked_child_gets_an_error(python):
    code = """
import os, jax, jax.numpy as jnp
x = jnp.ones((500, 500))
x @ x
if os.fork() == 0:
    for work in (lambda: x @ x, lambda: jnp.tan(x), lambda: jax.device_put(1.0)):
        try:
            work()
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            print("after `fork`" in str(error), flush=True)
    os._exit(0)
os.wait()
print((x @ x)[0, 0])
"""
    assert python(code).split() == ["True", "True", "True", "500.0"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat(python):
    code = """
import jax, numpy as np
x = jax.device_put(np.ones(100, np.float32))
function = jax.jit(lambda x: x + 1)
compiled = function.lower(x).compile().runtime_executable()
stored = compiled.serialize()

def growth(work, count):
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096
    for _ in range(count // 10):
        work()
    # A leak shows in every round. A table of jaxlib's that doubles shows in one.
    marks = [resident()]
    for _ in range(5):
        for _ in range(count // 5):
            work()
        marks.append(resident())
    return 5 * int(np.median(np.diff(marks)))

# Loading compiles anew, and spares the test JAX's tracing.
print(growth(lambda: x.device.client.deserialize_executable(stored, [x.device], None), 2000))
print(growth(lambda: function(x), 100_000))
print(growth(lambda: np.asarray(function(np.ones(100, np.float32))), 20_000))
"""
    growths = [int(line) for line in python(code).split()]
    assert len(growths) == 3
    assert max(growths) < 500_000, growths
