"""Serialise the modules in tests/bytecode with the installed JAX."""

from pathlib import Path

from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

FOLDER = Path(__file__).parent.parent / "tests" / "bytecode"

# Each of the first four has another version of MLIR's format.
VERSIONS = {
    "old_ops": ["0.9.0", "0.12.0", "0.14.0", "0.15.0", "1.25.0", "1.27.0"],
    "new_ops": ["1.25.0"],
    "devices": ["1.25.0"],
}


def main() -> None:
    for name, versions in VERSIONS.items():
        text = (FOLDER / f"{name}.mlir").read_text()
        for version in versions:
            module = mlir.ir.Module.parse(text, mlir.make_ir_context())
            with_shardy = name != "old_ops"
            bytecode = stablehlo.serialize_portable_artifact(module, version, with_shardy)
            (FOLDER / f"{name}.{version}.mlirbc").write_bytes(bytecode)
    # JAX's own context lacks the dialect of these types.
    text = (FOLDER / "quantized.mlir").read_text()
    bytecode = stablehlo.serialize_portable_artifact_str(text, "1.25.0")
    (FOLDER / "quantized.1.25.0.mlirbc").write_bytes(bytecode)


if __name__ == "__main__":
    main()
