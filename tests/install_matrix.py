"""Install the committed tree as users do, and run the main job outside the checkout: `make test-install`.

This builds environments and compiles from cold several times, so CI leaves it out.
PYTHONS names the oldest and the newest interpreter to try.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
OLDEST, NEWEST = os.environ.get("PYTHONS", "python3.11 python3.13").split()
SAMPLE = (ROOT / "data/multilingual.jsonl").read_bytes()

MAIN_JOB = """
fastbpe-nb train corpus.jsonl --vocab-size 1000 --chat-template chatml -o tokenizer
fastbpe-nb tokenize corpus.jsonl -t tokenizer -o tokens --progress
fastbpe-nb encode -t tokenizer < corpus.jsonl > ids
fastbpe-nb decode -t tokenizer < ids | cmp - corpus.jsonl
"""
EXTRAS = {
    "chat": """echo '[{"role": "user", "content": "Hi"}]' | fastbpe-nb encode --chat -t tokenizer""",
    "hub": "fastbpe-nb encode -t openai-community/gpt2 --text 'Hello world' | grep -x '15496 995'",
    "sentencepiece": "fastbpe-nb train corpus.jsonl --preset sentencepiece --vocab-size 1200 -o t.model\n"
    "fastbpe-nb encode -t t.model --text Hi",
    "plot": "fastbpe-nb evaluate corpus.jsonl -t tokenizer --by language --report report.html",
    "dask": "fastbpe-nb tokenize corpus.jsonl -t tokenizer -o by-dask --cluster local",
}
WORKERS = """
import multiprocessing, fastbpe_nb
tokenizer = fastbpe_nb.load("tokenizer")
texts = open("corpus.jsonl", encoding="utf-8").read().splitlines() * 200
expected = tokenizer.encode_batch(texts)
for method in ("fork", "spawn"):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(tokenizer.encode_batch, [texts, texts]) == [expected, expected]
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def lowest_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    named = [*project["dependencies"], *(line for extra in EXTRAS for line in project["optional-dependencies"][extra])]
    return [re.sub(r">=([\d.]+).*", r"==\1", line) for line in named]


@pytest.fixture(scope="module")
def place():
    """Unlike pytest's own folders, this one can be read by another user."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        call("git", "clone", "--quiet", ROOT, f"{name}/clone")
        call(sys.executable, "-m", "build", "--outdir", name, f"{name}/clone")
        yield Path(name)


def environment(place, python, package, extras="", lowest=False):
    """Packages take turns in one environment, which saves installing their dependencies again."""
    folder = place / re.sub(r"\W", "", f"{python}{extras}{lowest}")
    url = f"git+file://localhost{place}/clone" if package == "git" else next(place.glob(package)).as_uri()
    if folder.exists():
        call(folder / "bin/pip", "uninstall", "--yes", "fastbpe-nb")
    else:
        call(python, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--no-compile", f"fastbpe-nb{extras} @ {url}", *(lowest_versions() * lowest))
    return folder


def shell(folder, script, cwd, *, user=None, **variables):
    """Nothing of the checkout or of this environment is in reach."""
    inherited = {name: value for name, value in os.environ.items() if not re.match("PYTHON|NUMBA_|XDG_", name)}
    usual = {"PATH": f"{folder}/bin:/usr/bin:/bin", "NUMBA_CACHE_DIR": str(folder.parent / "cache")}
    Path(cwd, "corpus.jsonl").write_bytes(SAMPLE)
    command = ["bash", "-euo", "pipefail", "-c", script]
    return subprocess.run(
        command, cwd=cwd, env=inherited | usual | variables, user=user, capture_output=True, text=True
    )


def main_job(folder, cwd, **options):
    """Return the ids and what was said on standard error."""
    Path(cwd).mkdir(exist_ok=True)
    done = shell(folder, MAIN_JOB, cwd, **options)
    assert done.returncode == 0 and "warning" not in done.stderr.lower(), done.stderr
    return Path(cwd, "ids").read_text(), done.stderr


@pytest.fixture(scope="module")
def plain(place):
    return environment(place, OLDEST, "*.whl")


@pytest.fixture(scope="module")
def first_run(place, plain):
    assert "Compiling" in shell(plain, "fastbpe-nb warmup", place).stderr
    return main_job(plain, place / "first")


@pytest.fixture(scope="module")
def expected_ids(first_run):
    return first_run[0]


@pytest.mark.parametrize("python", [OLDEST, NEWEST], ids=["oldest", "newest"])
@pytest.mark.parametrize("package", ["*.whl", "*.tar.gz", "git"], ids=["wheel", "sdist", "git"])
def test_each_package_runs_the_main_job(place, python, package, tmp_path, expected_ids):
    folder = environment(place, python, package)
    assert main_job(folder, tmp_path)[0] == expected_ids
    assert list(folder.glob("lib/*/site-packages/fastbpe_nb/py.typed"))


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_is_named(place, plain, expected_ids, extra):
    done = shell(plain, EXTRAS[extra], place / "first")
    assert done.returncode == 1 and f"fastbpe-nb[{extra}]" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(("python", "lowest"), [(OLDEST, True), (NEWEST, False)], ids=["lowest", "latest"])
def test_the_extras_work(place, python, lowest, tmp_path, expected_ids):
    # transformers, which `all` includes, needs a later huggingface_hub than we do.
    folder = environment(place, python, "*.whl", f"[{','.join(EXTRAS)}]" if lowest else "[all]", lowest)
    assert main_job(folder, tmp_path)[0] == expected_ids
    outcomes = {extra: shell(folder, script, tmp_path) for extra, script in EXTRAS.items()}
    assert not {extra: done.stderr[-2000:] for extra, done in outcomes.items() if done.returncode}


def test_the_tests_pass_on_the_lowest_numba_and_arrow(place):
    """The peers need later versions of the other dependencies. The tests that are left out start other programs."""
    folder, clone = place / "lowest-tests", place / "clone"
    pins = [pin for pin in lowest_versions() if pin.startswith(("numba=", "numpy=", "pyarrow="))]
    call(OLDEST, "-m", "venv", folder)
    call(folder / "bin/pip", "install", "--no-compile", "pip>=25")
    call(folder / "bin/pip", "install", "--no-compile", "--editable", f"{clone}[dev]", *pins)
    call(folder / "bin/pytest", "-q", "-n", "2", "--dist", "loadfile", "-m", "not slow", cwd=clone)


def test_workers_fork_and_spawn(place, plain, expected_ids):
    done = shell(plain, 'python -c "$CODE"', place / "first", CODE=WORKERS)
    assert done.returncode == 0, done.stderr


def test_a_generic_processor_gives_the_same_ids(plain, tmp_path, expected_ids):
    ids, said = main_job(plain, tmp_path, NUMBA_CPU_NAME="generic")
    assert ids == expected_ids and "Compiling" in said


def test_warmup_leaves_nothing_to_compile(first_run):
    assert "Compiling" not in first_run[1]


def test_eight_processes_fill_one_cold_cache(place, plain, expected_ids, tmp_path):
    script = 'seq 8 | xargs -P 8 -I N sh -c "fastbpe-nb decode -t tokenizer < ids | cmp - corpus.jsonl"'
    runs = [shell(plain, script, place / "first", NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [(done.returncode, "Compiling" in done.stderr) for done in runs] == [(0, True), (0, False)]


def test_an_upgrade_runs_its_own_kernels_over_an_old_cache(place, plain, expected_ids, tmp_path):
    shutil.copytree(next(plain.glob("lib/*/site-packages/fastbpe_nb")), tmp_path / "fastbpe_nb")
    changed = tmp_path / "fastbpe_nb/_kernels/corpus/decimals.py"
    changed.write_text(changed.read_text().replace('b"\\n 0"', 'b"\\n_0"'))
    done = shell(plain, "fastbpe-nb encode -t tokenizer < corpus.jsonl", place / "first", PYTHONPATH=str(tmp_path))
    assert done.stdout == expected_ids.replace(" ", "_")


def test_a_user_who_can_write_neither_to_the_package_nor_to_a_home(place, expected_ids):
    """Root may write anywhere, so it runs this as nobody, on the system's Python."""
    user = "nobody" if os.getuid() == 0 else None
    folder = environment(place, "/usr/bin/python3" if user else OLDEST, "*.whl")
    # As in an image: a read-only cache that lacks some kernels.
    shutil.copytree(place / "cache", folder / ".cache", ignore=shutil.ignore_patterns("*_decimals-*"))
    call("chmod", "-R", "a+rX,a-w", folder)
    said = []
    try:
        for name in ("cold", "warm"):
            (place / name).mkdir()
            (place / name).chmod(0o1777)
            variables = {"HOME": str(folder), "NUMBA_CACHE_DIR": "", "TMPDIR": str(place / "cold")}
            ids, notices = main_job(folder, place / name, user=user, **variables)
            said.append("Compiling" in notices)
            assert ids == expected_ids
    finally:
        call("chmod", "-R", "u+w", folder)
    assert said == [True, False]
