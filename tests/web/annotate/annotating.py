"""Projects to test on, started by the command itself."""

import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import uvicorn

from raterseg.cli.annotate import annotate
from raterseg.web.server import Server
from tests.helpers import disc, noise, save
from tests.web.reviewing import SECRET, Client


def spot(number):
    return disc(9, (16 + number % 16, 24))


def write_images(folder, count, first=0):
    for number in range(first, first + count):
        save(folder / f"patient-{number}.png", (noise(number) // 4 + 150 * spot(number)).astype(np.uint8))
    return folder


class Running:
    def __init__(self, server):
        self.address, self.site = server.address, server._config.app
        self.lead, self.team = self.client("", SECRET), self.site._team

    def client(self, path, secret):
        return Client(self.site, f"http://127.0.0.1/{path}", headers={"Authorization": f"Bearer {secret}"})

    def people(self):
        return {person["name"]: person for person in self.lead.get("/api/progress").json()["people"]}

    def link(self, name):
        return self.address + self.people()[name]["link"]

    def rater(self, name):
        return self.client(*self.people()[name]["link"].split("?token="))

    def queue(self, name):
        """Each image's real name, which the rater is not told."""
        return [task["name"] for task in self.team.project.tasks(self.team.project.rater(name)["id"])]

    def change(self, change, name):
        self.lead.post(f"/api/people/{change}", json={"name": name}).raise_for_status()


@contextmanager
def annotating(source, output=None, listens=False, **flags):
    """No learner starts. Unless it `listens`, it is reached through its clients alone."""
    started, ended, found = threading.Event(), threading.Event(), []

    def run(server):
        found.append(Running(server))
        found.append(runner := uvicorn.Server(server._config))
        started.set()
        with server._listener:
            runner.run([server._listener]) if listens else ended.wait()

    def command():
        try:
            annotate(source, output, port=0, **{key: [x] if key in _LISTS else x for key, x in flags.items()})
        except Exception as error:
            found.insert(0, error)
        started.set()

    with (
        mock.patch.object(Server, "run", run),
        mock.patch.dict("os.environ", RATERSEG_TOKEN=SECRET),
        mock.patch("raterseg.web.annotate.learner.LearnerProcess.start_if_due"),
    ):
        (thread := threading.Thread(target=command)).start()
        started.wait()
        if isinstance(found[0], Exception):
            raise found[0]
        try:
            yield found[0]
        finally:
            found[-1].should_exit = True
            ended.set()
            thread.join()


def draw(client, index, box, structure=0, source="blank"):
    client.fill(index, source, structure, box)
    client.accept(index, "draft")


def block(left, top, right, bottom):
    mask = np.zeros((48, 48), bool)
    mask[top:bottom, left:right] = True
    return mask


_LISTS = ("raters", "structures", "revoke")
