"""These tests need PyTorch and TRL, which `make test-stack` installs."""

import os

# The libraries read these when they are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL's too
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
