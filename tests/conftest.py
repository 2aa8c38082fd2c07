import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded and without a deadline: the first call of a kernel compiles it.
settings.register_profile("seeded", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

MODELS = {
    "gpt2": "openai-community/gpt2",
    "roberta-base": "FacebookAI/roberta-base",
    "SmolLM2-135M-Instruct": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert-base-uncased": "google-bert/bert-base-uncased",
    "bert-base-multilingual-cased": "google-bert/bert-base-multilingual-cased",
    "t5-small": "google-t5/t5-small",
    "xlm-roberta-base": "FacebookAI/xlm-roberta-base",
}

SLOW_FILES = {
    "test_cli_process.py",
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
    if "pretrained" in item.fixturenames:
        item.add_marker("network")
    if item.path.name in SLOW_FILES:
        item.add_marker("slow")


@pytest.fixture(scope="session")
def pretrained():
    """Map a short name of MODELS to the folder of its tokenizer files. In CI a failed download fails the test."""
    from huggingface_hub import snapshot_download

    @cache
    def folder(name):
        files = ["tokenizer*.json", "special_tokens_map.json", "vocab.*", "merges.txt", "*.model"]
        try:
            return Path(snapshot_download(MODELS[name], allow_patterns=files))
        except OSError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"cannot download {MODELS[name]}: {error}")

    return folder
