import os
from contextlib import contextmanager
from functools import cache

import declared_kernels
import makers_files
import pytest
from hypothesis import HealthCheck, settings

# Seeded and without a deadline: the first call of a kernel compiles it.
settings.register_profile("seeded", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
declared_kernels.enforce()

MODELS = {
    "gpt2": "openai-community/gpt2",
    "roberta-base": "FacebookAI/roberta-base",
    "SmolLM2-135M-Instruct": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "bert-base-multilingual-cased": "google-bert/bert-base-multilingual-cased",
    "t5-small": "google-t5/t5-small",
    "xlm-roberta-base": "FacebookAI/xlm-roberta-base",
}
# These are here for their configs.
MORE_MODELS = {
    "ms-marco-MiniLM-L6-v2": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert-base-uncased": "distilbert/distilbert-base-uncased",
    "ModernBERT-base": "answerdotai/ModernBERT-base",
}

SLOW_FILES = {
    "test_cli_process.py",
    "test_compiling.py",
    "test_cluster.py",
    "test_demo.py",
    "test_docs.py",
    "test_fuzz.py",
    "test_install.py",
    "test_job_fuzz.py",
    "test_object_store.py",
    "test_resume.py",
}


def pytest_itemcollected(item):
    if {"pretrained", "modern"} & set(item.fixturenames):
        item.add_marker("network")
    if item.path.name in SLOW_FILES:
        item.add_marker("slow")


@pytest.fixture(scope="session")
def pretrained():
    """Map a short name of MODELS to the folder of its tokenizer files. In CI a failed download fails the test."""
    from fastbpe_nb._formats.hub import fetch

    @cache
    def folder(name):
        files = ["tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt", "*.model"]
        files += ["config.json", "generation_config.json"]
        with skipped_if_offline(name):
            return fetch((MODELS | MORE_MODELS)[name], None, files)

    return folder


@pytest.fixture(scope="session")
def modern():
    """Map a name of makers_files.PACKAGES to its folder. In CI a failed download fails the test."""

    def folder(name):
        with skipped_if_offline(name):
            return makers_files.folder_of(name)

    return folder


@contextmanager
def skipped_if_offline(name):
    try:
        yield
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download {name}: {error}")


@pytest.fixture
def small_counter(monkeypatch):
    """A counter's cache, outbox and arena keep filling, and a few words are sorted in many ranges."""
    from fastbpe_nb._kernels.text.word_keys import BATCH
    from fastbpe_nb._text import counter, word_order

    monkeypatch.setattr(counter, "CACHE_BITS", 6)
    monkeypatch.setattr(counter, "OUTBOX_ENTRIES", 0)
    monkeypatch.setattr(counter, "LEAST_TRAY", BATCH + 5)
    monkeypatch.setattr(counter, "ARENA_BYTES", 6000)
    monkeypatch.setattr(word_order, "RANGE_WORDS", 32)
