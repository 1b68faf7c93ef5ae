"""Print setup.cfg's requirements, each pinned to its lower bound."""

from configparser import ConfigParser
from pathlib import Path

setup = ConfigParser()
setup.read(Path(__file__).parents[1] / "setup.cfg", encoding="utf-8")
for requirement in setup["options"]["install_requires"].strip().splitlines():
    versions, separator, marker = requirement.partition(";")
    if ">=" not in versions:
        raise SystemExit(f"setup.cfg gives no lower bound for {requirement}.")
    print(versions.replace(">=", "==") + separator + marker)
