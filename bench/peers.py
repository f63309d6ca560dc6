"""Times hlox beside other CPU runtimes, on pretrained models, plain products and attention.

    micromamba create -p env -c conda-forge python=3.13 pytorch-cpu=2.14 pip    # PyTorch with MKL
    env/bin/pip install jax hlox-*.whl onnxruntime onnx onnxscript huggingface_hub safetensors
    HLOX_KEEP_PACKED=1 env/bin/python peers.py minilm resnet50 distilgpt2 matmul

Inductor needs a C++ compiler, and the models are downloads of 90 to 350 MB from huggingface.co.
All runtimes live in one process on the same cores, and are called in turn. A ratio is the
runtime's median over hlox's, so above 1 hlox is faster. ONNX Runtime and Inductor have the weights
as constants, which they may pack ahead of time.
"""

import argparse
import os
import statistics
import time

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "work", nargs="+", choices=["minilm", "resnet50", "distilgpt2", "matmul", "attention"]
)
parser.add_argument("--only", nargs="+", help="the runtimes to time beside hlox; by default all")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--rounds", type=int, default=9)
parser.add_argument("--avx2", action="store_true", help="hold hlox and OpenBLAS to AVX2")
options = parser.parse_args()

# The libraries read these as they load.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
os.environ.update(JAX_PLATFORMS="hlox", TORCHINDUCTOR_FREEZING="1")
os.environ.update(OMP_NUM_THREADS=str(options.threads), OPENBLAS_NUM_THREADS=str(options.threads))
if options.avx2:
    os.environ.update(HLOX_ISA="avx2", OPENBLAS_CORETYPE="Haswell")

import numpy as np  # noqa: E402
import peer_programs  # noqa: E402

CALLS_PER_TURN = 3
# Idle threads of the last runtime spin for a while, and would take a core from the next.
SECONDS_BETWEEN_TURNS = 0.1 if options.threads > 1 else 0


def compare(title: str, runtimes: peer_programs.Runtimes) -> None:
    calls, set_ups, results = {}, {}, {}
    for name, build in runtimes.items():
        if name == "hlox" or not options.only or name in options.only:
            start = time.perf_counter()
            calls[name] = build()
            results[name] = np.array(calls[name]())
            set_ups[name] = time.perf_counter() - start
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(options.rounds):
        for name, call in calls.items():
            time.sleep(SECONDS_BETWEEN_TURNS)
            for _ in range(CALLS_PER_TURN):
                start = time.perf_counter()
                call()
                times[name].append(1e3 * (time.perf_counter() - start))
    print(f"\n{title}\n  {'runtime':10}{'median ms':>10}{'ratio':>7}{'set-up s':>10}{'error':>8}")
    for name, own in times.items():
        median, ours = statistics.median(own), results["hlox"]
        ratio = median / statistics.median(times["hlox"])
        error = np.abs(results[name] - ours).max() / np.sqrt(np.mean(ours**2))
        print(f"  {name:10}{median:10.2f}{ratio:7.2f}{set_ups[name]:10.1f}{error:8.0e}", flush=True)


for work in options.work:
    for title, runtimes in getattr(peer_programs, work)():
        compare(title, runtimes)
