"""The compile cache and the package in the places where people put them. install_matrix.py has the slow checks."""

import importlib
import logging
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import fastbpe_nb
from fastbpe_nb._kernels import compile_cache, jit

ROOT = Path(__file__).parents[1]
PACKAGE = Path(fastbpe_nb.__file__).parent
JIT = "from fastbpe_nb._kernels.jit import inline, kernel\n"


class Installation:
    """A package of one tiny kernel, which inlines a function from another file."""

    def __init__(self, folder):
        self.source, self.cache = folder / "tiny_kernels", folder / "cache/fastbpe_nb/kernels"
        self.source.mkdir()
        (self.source / "outer.py").write_text(f"{JIT}from .inner import step\n@kernel\ndef up(x):\n return x + step()")
        self.release(step=1)

    def release(self, step):
        (self.source / "inner.py").write_text(f"{JIT}@inline\ndef step():\n return {step}")

    def forget(self):
        for name in ("tiny_kernels", "tiny_kernels.outer", "tiny_kernels.moved", "tiny_kernels.inner"):
            sys.modules.pop(name, None)
        for remembered in vars(compile_cache).values():
            getattr(remembered, "cache_clear", int)()

    def run(self, module="outer"):
        """Call the kernel as a new process would. Return its result, and whether it was compiled."""
        self.forget()
        kernel = importlib.import_module(f"tiny_kernels.{module}").up
        return kernel(10), bool(kernel.stats.cache_misses)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    installation = Installation(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    yield installation
    installation.forget()


def test_only_the_first_run_compiles_and_it_says_so(installed, caplog):
    caplog.set_level(logging.INFO, "fastbpe_nb")
    assert [installed.run(), installed.run()] == [(11, True), (11, False)]
    assert caplog.text.count("Compiling kernels") == 1


def test_an_upgrade_of_an_inlined_function_is_compiled(installed):
    installed.run()
    installed.release(step=2)
    assert installed.run() == (12, True)
    installed.release(step=1)
    assert installed.run() == (11, False)


def test_an_upgrade_that_only_moves_a_file_is_compiled(installed):
    installed.run()
    (installed.source / "outer.py").rename(installed.source / "moved.py")
    importlib.invalidate_caches()
    assert installed.run("moved") == (11, True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: bytes(len(data)),
        lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    ],
    ids=["empty", "cut", "zeroed", "changed"],
)
def test_a_damaged_file_is_compiled_again(installed, damage):
    installed.run()
    (file,) = installed.cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [installed.run(), installed.run()] == [(11, True), (11, False)]


def test_compiling_removes_only_our_files_that_nothing_has_used_for_a_month(installed):
    installed.run()
    (used,) = installed.cache.iterdir()
    stale, abandoned, foreign = (
        installed.cache / name for name in (f"old-{'0' * 32}", f".{'0' * 32}.partial", "notes")
    )
    for path in (used, stale, abandoned, foreign):
        path.touch()
        os.utime(path, (time.time() - 31 * compile_cache.DAY,) * 2)
    installed.run()
    installed.release(step=2)
    installed.run()
    assert [path.exists() for path in (used, stale, abandoned, foreign)] == [True, False, False, True]


def test_without_a_writable_home_kernels_go_to_a_private_folder(installed, monkeypatch, tmp_path):
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(installed.source / "outer.py"))  # Not even root can make a folder in a file.
    assert [installed.run(), installed.run()] == [(11, True), (11, False)]
    assert (tmp_path / f"fastbpe_nb-kernels-{os.getuid()}").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("spoil", ["open to others", "a link"])
def test_a_temporary_folder_that_others_could_fill_is_not_used(installed, monkeypatch, tmp_path, caplog, spoil):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(installed.source / "outer.py"))
    installed.run()
    folder = tmp_path / f"fastbpe_nb-kernels-{os.getuid()}"
    if spoil == "a link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    else:
        folder.chmod(0o777)
    assert installed.run() == (11, True)
    assert "Set NUMBA_CACHE_DIR" in caplog.text


def test_eight_processes_fill_one_cold_cache(installed, tmp_path):
    code = """
import multiprocessing, sys
from tiny_kernels.outer import up
context = multiprocessing.get_context("fork")
start = context.Barrier(8)
up.targetctx.refresh()  # Once, not in each of them.
workers = [context.Process(target=lambda: (start.wait(), sys.exit(up(10)))) for _ in range(8)]
[worker.start() for worker in workers], [worker.join() for worker in workers]
assert [worker.exitcode for worker in workers] == [11] * 8
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
    assert len(list(installed.cache.iterdir())) == 1 and installed.run() == (11, False)


def test_code_for_another_processor_is_not_loaded(installed, tmp_path):
    variables = {"PYTHONPATH": str(ROOT), "NUMBA_CPU_NAME": "generic"}
    code = "from tiny_kernels.outer import up; assert up(10) == 11"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | variables, check=True)
    assert installed.run() == (11, True) and len(list(installed.cache.iterdir())) == 2


PRIVATE_HOOKS = {
    "compiling": "numba.core.compiler.DefaultPassBuilder",
    "caching": "numba.core.codegen.CPUCodegen.magic_tuple",
}


@pytest.mark.parametrize("hook", PRIVATE_HOOKS.values(), ids=PRIVATE_HOOKS)
def test_a_numba_without_a_private_hook_compiles_and_caches_the_stock_way(installed, tmp_path, hook):
    """The hook is gone while we look for it. Then it comes back, since today's Numba needs it itself."""
    code = f"""
import numba
hook = {hook}
del {hook}
from tiny_kernels.outer import up
{hook} = hook
print(up(10), len(up.stats.cache_hits))
"""
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}, "text": True}
    said = [subprocess.check_output([sys.executable, "-c", code], **options) for _ in range(2)]
    assert said == ["11 0\n", "11 1\n"]
    assert list((tmp_path / "cache").rglob("*.nbi")) and not installed.cache.exists()


def test_this_numba_has_every_private_hook():
    """Without one everything still works, but more slowly. Then lowering.py or compile_cache.py needs an update."""
    assert jit._PRIVATE_OPTIONS and isinstance(jit.kernel(lambda: 0)._cache, compile_cache.CompileCache)


def test_kernel_files_import_only_in_the_way_that_the_digest_follows():
    for file in set((PACKAGE / "_kernels").rglob("*.py")) - {Path(compile_cache.__file__)}:
        imports = re.findall(r"^ *(?:from|import) (?:\.|fastbpe_nb).*", file.read_text(encoding="utf-8"), re.MULTILINE)
        assert all(compile_cache._RELATIVE_IMPORT.match(line) for line in imports), file


def test_a_spawned_process_gives_the_same_ids():
    tokenizer = fastbpe_nb.train(texts=["red fox, red hen"], merges=4)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(tokenizer.encode_batch, ["a red fox"]).result()[0].as_py() == tokenizer.encode("a red fox")


def test_a_wheel_would_hold_every_file_of_the_package():
    patterns = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]["*"]
    files = [file for file in PACKAGE.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert PACKAGE / "py.typed" in files
    for file in files:
        assert (file.parent / "__init__.py").exists() and any(map(file.match, ["*.py", *patterns])), file
