"""The time before the first result."""

from . import inputs, jobs
from .common import FirstCall

_PREPARE = {
    "--help": lambda: jobs.command("--help"),
    "encode a line": lambda: jobs.command("encode", "-t", inputs.model_file("gpt2")),
    "load gpt2": lambda: jobs.loading("gpt2"),
}


class Start(FirstCall):
    param_names, params = ["job"], [list(_PREPARE)]

    def setup(self, job):
        self.call = _PREPARE[job]()

    def time_job(self, _):
        self.call()


class ColdScript(FirstCall):
    """The first `encode` and `decode`, with an empty compile cache."""

    rounds, repeat, min_run_count = 1, 1, 1

    def setup(self):
        if inputs.QUICK:
            raise NotImplementedError("a cold compile is not quick")
        self.call = jobs.in_scratch(lambda folder: jobs.script("gpt2", NUMBA_CACHE_DIR=folder)())

    def time_script(self):
        self.call()


class ColdDemo(FirstCall):
    """The demo with an empty compile cache."""

    rounds, repeat, min_run_count = 1, 1, 1

    def setup(self):
        self.call = jobs.demo(cold=True)

    def time_demo(self):
        self.call()
