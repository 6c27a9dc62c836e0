"""`raterseg annotate`."""

import sys
from contextlib import closing, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from raterseg.cli import arguments as arg
from raterseg.cli import serving, terminal
from raterseg.core.errors import RatersegError, counted, some
from raterseg.inference.allocator import keep_freed_memory

if TYPE_CHECKING:
    from raterseg.web.annotate.project import Project
    from raterseg.web.server import Server

_USUAL_PORT = 8766
_MOST_LINKS = 20
_Source = Annotated[
    Path, Argument(metavar="IMAGES|PROJECT", help="A folder of images or a manifest, or a project to go on with.")
]
_Folder = Annotated[
    Path | None, Option("--output", "-o", metavar="PROJECT", help="A new folder, or the project that IMAGES join.")
]
_Names = list[str] | None


class Proposals(StrEnum):
    unshared = "unshared"
    all = "all"
    none = "none"


def annotate(
    source: _Source,
    output: _Folder = None,
    raters: Annotated[_Names, Option(metavar="NAMES", help="Who draws, with commas between. Later, who joins.")] = None,
    structures: Annotated[_Names, Option(metavar="NAMES", help="What they outline, with commas between.")] = None,
    overlap: Annotated[
        float | None, Option(metavar="SHARE", help="The share of images that several people draw. By default 0.2.")
    ] = None,
    repeats: Annotated[
        float | None, Option(metavar="SHARE", help="The share of each queue that comes again. By default 0.05.")
    ] = None,
    guidelines: Annotated[Path | None, Option(metavar="FILE", help="A text that everyone sees as they draw.")] = None,
    revoke: Annotated[
        _Names, Option(metavar="NAMES", help="End these people's links, and deal out their unfinished images.")
    ] = None,
    proposals: Annotated[
        Proposals | None, arg.Rare(help="The images on which a model proposes contours. By default unshared.")
    ] = None,
    port: Annotated[
        int | None, arg.Rare(min=0, max=65535, help="By default the last one, 8766 or any free one.")
    ] = None,
    host: serving.Host = "127.0.0.1",
    certificate: serving.Certificate = None,
    key: serving.Key = None,
    behind_proxy: serving.BehindProxy = False,
    browser: serving.Browser = True,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
) -> None:
    """Have a team outline bare images in the browser, each blind to the others, while a model learns from them.

    raterseg annotate images -o project --raters ann,bob --structures disc,cup
    raterseg annotate project
    raterseg annotate more-images -o project --raters cat
    """
    from raterseg.storage.output import check_output_folder, sole_writer
    from raterseg.web.annotate.database import is_project
    from raterseg.web.annotate.images import read_batch
    from raterseg.web.annotate.project import Project, checked_names
    from raterseg.web.annotate.site import Site
    from raterseg.web.annotate.team import Team
    from raterseg.web.secret import server_secret
    from raterseg.web.server import Server, in_browser

    known_as, secret = serving.checked_host(host, certificate, key, behind_proxy), server_secret()
    team_names, names = checked_names(_split(raters), "rater"), checked_names(_split(structures), "structure")
    changes = _changes(overlap, repeats, proposals, guidelines)
    folder, batch, verbose = output or source, None, sys.stderr.isatty()
    if not is_project(folder):
        if not (output and team_names):
            raise RatersegError(
                f"{folder}: is no project. To begin one: `raterseg annotate IMAGES -o PROJECT --raters ann,bob`."
            )
        check_output_folder(folder)
        batch = read_batch(source, skip_bad=skip_bad, verbose=verbose)
    with sole_writer(folder), closing((project := Project(folder, batch, names or ["foreground"])).database):
        if names and set(names) != set(project.structures.names):
            raise RatersegError(
                f"{folder}: is a project for {some(project.structures.names, 12)}, and its structures cannot change. "
                "Drop --structures, or begin another project."
            )
        if not batch and source.resolve() != folder.resolve():
            batch = project.find_new(source, skip_bad, verbose)
        with project.database.transaction():
            before = project.settings.overlap, project.settings.repeats
            project.change(**changes)
            is_changed = bool(batch and project.add_images(batch)) | project.add_raters(team_names)
            for name in _split(revoke):
                project.revoke(name)
            if is_changed or revoke or before != (project.settings.overlap, project.settings.repeats):
                project.replan()
        keep_freed_memory()  # for clicks
        team, usual = Team(project, device), project.database.setting("port") or _USUAL_PORT
        server = Server(Site(team, secret, known_as), port, usual, host, certificate, key)
        project.database.set("port", server.port)  # so that the links stay as they are
        _announce(project, server, link := server.link(secret))
        with team.running(), in_browser(link, folder) if browser and sys.stdout.isatty() else nullcontext():
            server.run()


def _split(given: list[str] | None) -> list[str]:
    return [name.strip() for text in given or () for name in text.split(",")]


def _changes(
    overlap: float | None, repeats: float | None, proposals: Proposals | None, file: Path | None
) -> dict[str, Any]:
    from raterseg.storage.text import read_text
    from raterseg.web.annotate.site import LONGEST_GUIDELINES

    for name, share in (("overlap", overlap), ("repeats", repeats)):
        if not 0 <= (share or 0) <= 1:
            raise RatersegError(f"--{name} is {share:g}. Give a share from 0 to 1, such as 0.2.")
    if len(text := read_text(file).strip() if file else "") > LONGEST_GUIDELINES:
        raise RatersegError(f"{file}: has over {LONGEST_GUIDELINES:,} characters. Shorten the guidelines.")
    given = {
        "overlap": overlap,
        "repeats": repeats,
        "proposals": proposals and proposals.value,
        "guidelines": file and text,
    }
    return {name: value for name, value in given.items() if value is not None}


def _announce(project: "Project", server: "Server", link: str) -> None:
    from raterseg.web.annotate.progress import progress

    state = progress(project)
    people = [person for person in state["people"] if person["link"]]
    width = max((len(person["name"]) for person in people), default=0)
    links = [
        f"  {p['name']:{width}}  {p['done']:,} of {p['total']:,} done  {server.address}{p['link']}" for p in people
    ]
    summary = f"{counted(state['images'], 'image')}: {state['shared']:,} shared, {state['finished']:,} finished."
    listed = ["Send each person their own link:", *links] if len(links) <= _MOST_LINKS else ["It has everyone's links."]
    files = f"Every stroke is saved in {project.folder}, which is a data set at any time. Ctrl-C stops the server."
    terminal.conclude(
        [summary, f"Your page, as the lead: {link}", *listed], files, ["audit", project.folder, "-o", "audit"]
    )
