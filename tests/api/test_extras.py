import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_each_extra_that_an_error_names_exists_and_is_part_of_all():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "fastbpe_nb").rglob("*.py"))
    named = set(re.findall(r'import_extra\(.*?, "(\w+)"\)', source))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert named == extras.keys() - {"all", "dev"} == set(re.findall(r"(\w+)[],]", extras["all"][0]))
