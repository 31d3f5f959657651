"""Writes a full-size checkpoint of random weights, with Google's geometry and tokenizer."""

import argparse
import shutil
from pathlib import Path

from bench.process import BenchError, run_main
from bench.synthetic.gguf_file import RECIPES, start_gguf, start_projector
from bench.synthetic.mlx_folder import start_mlx
from bench.synthetic.variants import VARIANTS, load_variant, read_tokenizer


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.synthetic", description=__doc__)
    add = parser.add_argument
    add("variant", type=str.upper, choices=VARIANTS)
    add(
        "type",
        type=str.upper,
        choices=[*RECIPES, "MLX4", "MMPROJ"],
        help="MMPROJ: the encoders, which a GGUF model lacks",
    )
    add("output", type=Path, help="a new GGUF file, or for MLX4 a new folder")
    add(
        "--drop-shared-tail",
        action="store_true",
        help="leave out the KV-shared layers, to time a prefill that skips them",
    )
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    output: Path = options.output
    if output.exists():
        raise BenchError(f"{output} exists, and may hold real weights; remove it first")
    variant = load_variant(options.variant, options.drop_shared_tail, media=True)
    try:
        if options.type == "MLX4":
            body = start_mlx(variant, read_tokenizer(), output)
        elif options.type == "MMPROJ":
            body = start_projector(variant, output)
        else:
            body = start_gguf(variant, options.type, read_tokenizer(), output)
        body.write()
    except BaseException:
        if output.is_dir():
            shutil.rmtree(output)
        else:
            output.unlink(missing_ok=True)
        raise
    print(f"{output}: {body.path.stat().st_size / 2**20:,.0f} MiB")
    return 0


run_main(main)
