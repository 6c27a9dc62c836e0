"""Gathers the site's files in `build/docs`: the manual, and what it links to outside `docs/`."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
GATHERED = ROOT / "build/docs"


def in_site(name: str) -> str:
    """A README would be taken for the home page."""
    name = re.sub(r"^(\.\./|docs/)", "", name)
    return name.replace("README.md", "overview.md").replace("LICENSE", "LICENSE.txt")


shutil.rmtree(GATHERED, ignore_errors=True)
for path in (*ROOT.glob("*.md"), ROOT / "LICENSE", *ROOT.glob("docs/**/*.*"), *ROOT.glob("examples/*.*")):
    target = GATHERED / in_site(path.relative_to(ROOT).as_posix())
    target.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".md":
        text = re.sub(r"(?<=\]\()[^):]+(?=\))", lambda link: in_site(link[0]), path.read_text(encoding="utf-8"))
        target.write_text(text, encoding="utf-8")
    else:
        shutil.copy(path, target)
