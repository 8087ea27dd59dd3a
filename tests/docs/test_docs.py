"""Follows the README and each page of docs/, in a copy of the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest
from pages import PAGES, ROOT, blocks_of, session_of
from small_model import write_small_model
from support import BUILD, FULL

# The pages share one copy, and so what `make` has built in it.
pytestmark = pytest.mark.xdist_group("docs")
HAS_GPU = Path("/dev/nvidiactl").exists()
SHELL_LABELS = {"sh"} | ({"sh slow"} if FULL else set()) | ({"sh gpu"} if FULL and HAS_GPU else set())
# Where the options of each program are declared.
SOURCES = {
    r"\brudajit (?:run|warm|tune|emit|cache)\b": "tools/cli/*.cpp",
    r"make_deployable\.sh": "tools/cli/warm.cpp",
    r"bin/rudajit-bench ": "tools/bench/options.cpp",
    r"bin/rudajit-bench-(\w+)": "tools/bench/{0}/*.cpp",
    r"tools/bench/python/(\w+)\.py": "tools/bench/python/{0}.py tools/bench/python/contest.py",
    r"gpu-kit/run": "scripts/gpu_kit.py tools/bench/options.cpp",
}


@dataclass
class Reader:
    """Has a checkout, a home folder, and rudajit installed."""

    checkout: Path
    prefix: Path
    environment: dict

    def run(self, script):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-c", script], cwd=self.checkout, env=self.environment, check=False, **options)
        output = done.stdout.decode(errors="replace")
        if done.returncode != 0:
            pytest.fail(output[-6000:], pytrace=False)
        return output


def copy_checkout(folder):
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for downloads in (".venv", ".cache"):
        if (ROOT / downloads).exists():
            (folder / downloads).symlink_to(ROOT / downloads)


def remove(*paths):
    for command in (["chmod", "-R", "u+w"], ["rm", "-r"]) if paths else []:
        subprocess.run([*command, *paths], check=True)


@pytest.fixture(scope="module")
def shared_reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    checkout, prefix, home = folder / "checkout", folder / "prefix", folder / "home"
    copy_checkout(checkout)
    write_small_model(checkout / "model.gguf")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], stdout=subprocess.DEVNULL, check=True)
    python = prefix / "bin/python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(BUILD))}/python exec {shlex.quote(sys.executable)} "$@"')
    python.chmod(0o755)
    home.mkdir()
    for shared in (".cache", ".config"):
        (home / shared).symlink_to(Path.home() / shared)

    of_outer_make = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "BUILD", "ARGS", "PREFIX", "WHEELS", "FIGURE")
    environment = {name: value for name, value in os.environ.items() if name not in of_outer_make} | {
        "HOME": str(home),
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        # With the same flags, ccache has every object.
        "CMAKE_FLAGS": "-DRUDAJIT_WERROR=" + re.findall("WERROR:BOOL=(.*)", (BUILD / "CMakeCache.txt").read_text())[0],
        # In an environment that a page makes, pip then finds PyTorch's 6 GB installed.
        "PYTHONPATH": sysconfig.get_path("purelib"),
    }
    yield Reader(checkout, prefix, environment)
    remove(folder)


@pytest.fixture
def reader(shared_reader):
    """What a test leaves in the checkout goes, but for the build."""
    kept = {*shared_reader.checkout.iterdir(), shared_reader.checkout / "build"}
    yield shared_reader
    remove(*set(shared_reader.checkout.iterdir()) - kept)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(reader, page, tmp_path):
    reader.run(session_of(page, tmp_path, SHELL_LABELS))


def test_the_tutorial_is_short_and_compiles_only_once(reader, tmp_path):
    blocks = {block.label: block.text for block in blocks_of(ROOT / "docs/own-kernels.md")}
    assert len(blocks["cuda row_norms.cu"].splitlines()) < 40
    (reader.checkout / "row_norms.cu").write_text(blocks["cuda row_norms.cu"])
    reader.run("rudajit sample sample.gguf")
    program = f"RUDAJIT_CACHE_DIR={tmp_path} python -c {shlex.quote(blocks['python'])}"
    assert int(reader.run(program)) > 0
    assert int(reader.run(program)) == 0


def check_without_running(reader, commands):
    """The syntax is right, make knows the targets, and our programs have the options."""
    reader.run(f"bash -n <<<{shlex.quote(commands)}")
    for line in commands.replace("\\\n", " ").splitlines():
        for command in re.split(r"; |&& ", re.sub(r"\s#.*", "", line)):
            steps = reader.run(f"{command} --dry-run") if command.startswith("make ") else command
            for program, source in SOURCES.items():
                for match in re.finditer(program, steps):
                    files = [file for glob in source.format(*match.groups()).split() for file in ROOT.glob(glob)]
                    assert files, f"there is no {match[0]}"
                    declared = re.findall(r"--[\w-]+", "".join(file.read_text() for file in files))
                    assert set(re.findall(r"--[\w-]+", command)) <= set(declared), command


def pages_with(*labels):
    chosen = [page for page in PAGES if any(block.label in labels for block in blocks_of(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages_with("sh slow", "sh gpu")
def test_commands_that_are_slow_or_need_a_gpu(reader, page):
    blocks = [block for block in blocks_of(page) if block.label in ("sh slow", "sh gpu")]
    for block in blocks:
        check_without_running(reader, block.text)
    if lines := ", ".join(str(block.line) for block in blocks if block.label not in SHELL_LABELS):
        pytest.skip(f"{page.name}:{lines} checked but not run: that takes make test-full, and for some a GPU")


@pages_with("dockerfile")
def test_dockerfiles(reader, page):
    for block in [block for block in blocks_of(page) if block.label == "dockerfile"]:
        for command in re.findall(r"^RUN (?:--mount=\S+)?(.*)", block.text.replace("\\\n", " "), re.M):
            check_without_running(reader, command)
        for installed in re.findall(r"/opt/rudajit/(\S+)", block.text):
            assert (reader.prefix / installed).exists()
    pytest.skip(f"the Dockerfile of {page.name} is checked but not built: that takes Docker and an image of yours")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "text",
    [
        "```\nno label\n```",
        "    indented",
        "```rust\nfn main() {}\n```",
        "```cuda unused.cu\n```",
        "```cmake CMakeLists.txt\nproject(another)\n```",
        "```sh\nfalse\ntrue\n```",
        "```python\nx = 1\n```\n```python\nassert x == 2\n```",
        "```c\nreturn 1;\n```",
        '```toml\n[[operation]]\nname = "no_such"\n```',
    ],
)
def test_a_page_fails_with(reader, text, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        reader.run(session_of(page, tmp_path, SHELL_LABELS))


@pytest.mark.parametrize("command", ["make bench-none", "make bench ARGS=--none", "rudajit warm --none", "if"])
def test_a_slow_command_fails_as(reader, command):
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        check_without_running(reader, command)
