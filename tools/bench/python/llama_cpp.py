"""llama.cpp's own programs with the ggml backend and without: speed, peak memory and perplexity."""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

from random_model import MIXES, write_random_model

PEERS = Path(os.environ.get("RUDAJIT_PEERS", Path.home() / ".cache/rudajit-peers"))


@dataclass
class Run:
    output: str
    log: str
    peak_bytes: int


def run_tool(name: str, *arguments: object, environment: dict[str, str]) -> Run:
    """`environment` is added to this process's, and says whether the backend is loaded."""
    inherited = {key: value for key, value in os.environ.items() if key != "GGML_BACKEND_PATH"}
    with tempfile.NamedTemporaryFile("r") as peak:
        # A child of this process would start with this process's peak as its own.
        command = ["time", "--format=%M", f"--output={peak.name}", PEERS / "tools/bin" / name, *arguments]
        done = subprocess.run(
            list(map(str, command)), env=inherited | environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{name} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
        return Run(done.stdout, done.stderr, int(peak.read()) * 1024)


def warmed_backend(build: Path, model: Path) -> dict[str, str]:
    """An environment that loads the backend, and in which a compile is an error."""
    choices = ["--target=native", "--dtype=f32", "--precision=fast"]
    subprocess.run([build / "bin/rudajit", "warm", model, *choices], check=True, stdout=subprocess.DEVNULL)
    return {"GGML_BACKEND_PATH": str(build.resolve() / "libggml-rudajit.so"), "RUDAJIT_COMPILE": "never"}


def perplexity(model: Path, chunks: int, *arguments: object, environment: dict[str, str]) -> float:
    """On Python's language reference, in chunks of 512 tokens."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as text:
        text.write("\n".join(topics.values())[: 4000 * (chunks + 1)])
        text.flush()
        options = ["--model", model, "--file", text.name, "--chunks", chunks, "--ctx-size", 512, *arguments]
        if "GGML_BACKEND_PATH" in environment:
            # It matches no tensor. But it makes this program load backends, and fail if ours is not among them.
            options += ["--override-tensor", "^$=RUDAJIT"]
        run = run_tool("llama-perplexity", *options, environment=environment)
    (estimate,) = re.findall(r"Final estimate: PPL = ([\d.]+)", run.output + run.log)
    return float(estimate)


def llama_bench(model: Path, *arguments: object, environment: dict[str, str]) -> dict[str, float]:
    """Tokens a second in each test, and the peak of resident memory."""
    run = run_tool("llama-bench", "--model", model, "--output", "json", *arguments, environment=environment)
    figures = {}
    for test in json.loads(run.output):
        if ("RUDAJIT" in test["backends"]) != ("GGML_BACKEND_PATH" in environment):
            raise RuntimeError(f"llama-bench ran on {test['backends']}:\n{run.log}")
        name = f"prompt of {test['n_prompt']}" if test["n_prompt"] else "generation"
        figures[f"{name}, tokens/s"] = statistics.median(test["samples_ts"])
    return figures | {"peak memory, MB": run.peak_bytes / 1e6}


def print_row(model: Path, figure: str, own: float, ours: float) -> None:
    print(f"| {model.stem} | {figure} | {own:.5g} | {ours:.5g} | {ours / own:.3f} |", flush=True)


def compare_speeds(model: Path, options: argparse.Namespace) -> None:
    sides = [{}, warmed_backend(options.build, model)]
    arguments = ["-t", options.threads, "-p", options.prompt, "-n", 32, "-r", 1]
    rounds = [[llama_bench(model, *arguments, environment=side) for side in sides] for _ in range(options.rounds)]
    for figure in rounds[0][0]:
        print_row(model, figure, *(statistics.median(pair[side][figure] for pair in rounds) for side in (0, 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--model", type=Path, action="append", default=[], help="a GGUF file to take speeds on")
    parser.add_argument("--mix", action="append", choices=MIXES, help="or a model of 1.2B random weights")
    parser.add_argument("--prompt", default="128,512", help="its lengths")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="of both sides in turn; 0 takes no speeds")
    parser.add_argument("--chunks", type=int, default=20, help="for the perplexity of SmolLM2; 0 takes none")
    options = parser.parse_args()

    print("| model | | llama.cpp | with rudajit | ratio |\n|---|---|---|---|---|")
    if options.rounds:
        for model in options.model:
            compare_speeds(model, options)
        for mix in options.mix or ([] if options.model else ["Q4_K_M", "IQ3_S"]):
            with tempfile.TemporaryDirectory() as folder:
                model = Path(folder) / f"random-1.2B-{mix}.gguf"
                write_random_model(model, mix)
                compare_speeds(model, options)
    for model in sorted((PEERS / "models").glob("SmolLM2-*.gguf")) if options.chunks else []:
        sides = [{}, warmed_backend(options.build, model)]
        print_row(model, "perplexity", *(perplexity(model, options.chunks, environment=side) for side in sides))


if __name__ == "__main__":
    main()
