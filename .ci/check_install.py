"""Install raterseg apart from the checkout, and run its demo and its review page from there.

With no argument it builds the wheel. Otherwise it installs what the argument names, such as git+file:///path.
"""

import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def check(scratch: Path, source: str | None) -> None:
    if source is None:
        subprocess.run([sys.executable, "-m", "build", "-o", scratch, CHECKOUT], check=True, stdout=subprocess.DEVNULL)
        source = str(next(scratch.glob("*.whl")))
    site = scratch / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    there = {"cwd": scratch, "env": os.environ | {"PYTHONPATH": str(site), "RATERSEG_CACHE": str(scratch / "cache")}}
    origin = subprocess.check_output([sys.executable, "-c", "import raterseg; print(raterseg.__file__)"], **there)
    assert Path(origin.decode().strip()).is_relative_to(site), origin

    raterseg = site / "bin" / "raterseg"
    subprocess.run([raterseg, "--version"], check=True, **there)
    subprocess.run([raterseg, "demo", "--steps", "3", "-q"], check=True, stdout=subprocess.DEVNULL, **there)
    assert "The worst cases" in (scratch / "demo-output/report.html").read_text()

    review = [raterseg, "review", "demo-output/model", "demo-output/data", "--port", "0"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(review, stdout=subprocess.PIPE, text=True, **there) as server:
        try:
            address, token = re.search(r"(http://127\.0\.0\.1:\d+/)(\S+)", server.stdout.readline()).groups()
            for file in (CHECKOUT / "src/raterseg/web/page").iterdir():
                assert direct.open(address + file.name + token, timeout=60).read(), file.name
        finally:
            server.kill()
    print(f"{Path(source).name} runs outside the checkout.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder).resolve(), next(iter(sys.argv[1:]), None))
