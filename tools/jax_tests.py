"""Runs JAX's own tests on the installed hlox, and those that do not pass again on XLA:CPU.

    pip install pytest pytest-xdist pytest-timeout absl-py hypothesis flatbuffers pillow
    python tools/jax_tests.py JAX_CHECKOUT [NAME...]

The checkout must be at the tag of the installed JAX. Nothing in it is changed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

SINGLE_DEVICE = """
lax lax_numpy lax_numpy_operators lax_numpy_reducers lax_numpy_indexing lax_numpy_einsum
lax_autodiff lax_vmap lax_control_flow lax_scipy lax_scipy_special_functions random random_lax
linalg fft nn scipy_stats image batching api python_callback debugging_primitives
array_interoperability
"""
SECONDS_PER_TEST = 300


@dataclass(frozen=True)
class Outcome:
    kind: str
    """`passed`, `skipped` or `failed`."""
    message: str = ""


def run(folder: Path, platform: str, tests: Sequence[str], workers: int) -> dict[str, Outcome]:
    """The outcome of each case, by its id. A worker that crashes fails its case and is replaced."""
    report, listed = folder / "report.xml", folder / "tests.txt"
    report.unlink(missing_ok=True)
    listed.write_text("\n".join(tests))
    options = [f"--junitxml={report}", f"--numprocesses={workers}", "--max-worker-restart=100"]
    options += [f"--timeout={SECONDS_PER_TEST}", "--timeout-method=thread", "--tb=line"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", *options, f"@{listed}"],
        cwd=folder,
        env=os.environ | {"JAX_PLATFORMS": platform},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in (0, 1):
        sys.exit(f"pytest could not run the tests on {platform}:\n{done.stdout}{done.stderr}")
    return dict(map(read_case, ElementTree.parse(report).iter("testcase")))


def read_case(case: ElementTree.Element) -> tuple[str, Outcome]:
    if not case.attrib["classname"]:
        sys.exit(f"{case.attrib['name']} cannot be loaded:\n{''.join(case.itertext())}")
    folder, file, *classes = case.attrib["classname"].split(".")
    name = "::".join([f"{folder}/{file}.py", *classes, case.attrib["name"]])
    for child in case:
        if child.tag in ("failure", "error", "skipped"):
            kind = "skipped" if child.tag == "skipped" else "failed"
            return name, Outcome(kind, " ".join(child.get("message", "").split())[:300])
    return name, Outcome("passed")


def compare(folder: Path, name: str, workers: int) -> tuple[int, int]:
    """Prints the misses of one file. Gives how many cases pass, and how many only on XLA:CPU."""
    file = f"tests/{name}_test.py"
    ours = run(folder, "hlox", [file], workers)
    others = [case for case, outcome in ours.items() if outcome.kind != "passed"]
    # pytest cannot pick out a case that has a bracket in its name.
    again = [file] if any("[" in case for case in others) else others
    theirs = run(folder, "cpu", again, workers) if others else {}
    misses = [case for case in others if theirs.get(case) == Outcome("passed")]
    passed = len(ours) - len(others)
    print(f"{name}: {passed} pass, {len(misses)} only on XLA:CPU, of {len(ours)}", flush=True)
    for case in sorted(misses):
        print(f"  {ours[case].kind} {case.partition('::')[2]}: {ours[case].message}", flush=True)
    return passed, len(misses)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="such as `lax`, for tests/lax_test.py")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if not (arguments.checkout / "tests/lax_test.py").is_file():
        parser.error(f"{arguments.checkout} is not a checkout of JAX")
    with tempfile.TemporaryDirectory() as temporary:
        # Away from the checkout, `import jax` finds the installed package.
        folder = Path(temporary)
        shutil.copytree(arguments.checkout / "tests", folder / "tests")
        for file in ("conftest.py", "pyproject.toml"):
            shutil.copy(arguments.checkout / file, folder)
        names = arguments.names or SINGLE_DEVICE.split()
        counts = [compare(folder, name, arguments.workers) for name in names]
    passed, missed = map(sum, zip(*counts, strict=True))
    print(f"{passed} pass, {missed} only on XLA:CPU: {passed / max(passed + missed, 1):.2%}")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
