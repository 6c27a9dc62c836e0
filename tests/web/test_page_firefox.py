"""The page in Firefox. Playwright drives only its own build, so this speaks Marionette, which every Firefox has."""

import json
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest

from tests.helpers import disc
from tests.web.reviewing import ON_SCREEN, in_thread, saved, square, swept, write_eyes

_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0, "fission.autostart": False}
_UNTIL = "const look = () => ({}) ? arguments[0]() : setTimeout(look, 20); look();"


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, answer = self._receive()
        assert not error
        return answer.get("value")

    def value(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[], sandbox=None)

    def wait(self, condition):
        self.send("ExecuteAsyncScript", script=_UNTIL.format(condition), args=[], sandbox=None)

    def click(self, selector):
        [element] = self.send("FindElement", using="css selector", value=selector).values()
        self.send("ElementClick", id=element)

    def type(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def drag(self, pointer, points):
        """Through points of the image."""
        on_screen = self.value(f"({ON_SCREEN})({points})")
        first, *others = ({"type": "pointerMove", "x": x, "y": y, "duration": 0} for x, y in on_screen)
        actions = [first, {"type": "pointerDown", "button": 0}, *others, {"type": "pointerUp", "button": 0}]
        device = {"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}, "actions": actions}
        self.send("PerformActions", actions=[device])


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH.")
    profile = tmp_path / "profile"
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    port = profile / "MarionetteActivePort"
    with subprocess.Popen([program, "--headless", "--marionette", "--no-remote", "--profile", profile]) as process:
        try:
            for _ in range(1200):
                if process.poll() is not None or (port.is_file() and port.read_text()):
                    break
                time.sleep(0.1)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()


@pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
def test_mouse_and_touch_edit_and_accept(firefox, tmp_path):
    study, folder = write_eyes(tmp_path / "study"), tmp_path / "review"
    brushed, erased = [[24.5, 24.5], [44.5, 24.5]], [[20.5, 6.5], [20.5, 40.5]]
    with in_thread(study, folder) as address:
        firefox.send("Navigate", url=f"{address}#image=0")
        firefox.wait("viewer.dataset.image === '0'")
        firefox.click("[data-key=rater-0] .pick")
        firefox.type("sb")
        firefox.drag("mouse", brushed)
        firefox.type("se")
        firefox.drag("touch", erased)
        firefox.type("l")
        firefox.drag("touch", square(2, 30, 9, 35))
        firefox.drag("mouse", square(2, 12, 9, 20))
        firefox.click("#edit-undo")
        firefox.wait("accept.ariaDisabled === 'false'")
        firefox.send("Refresh")
        firefox.wait("accept.ariaDisabled === 'false'")
        firefox.type("a")
        firefox.wait("dialog.open")
        firefox.type("Ada\ue007")
        firefox.wait("download.textContent.includes('(1)')")
        assert firefox.value("problem.textContent") == ""
    outer, inner = ((disc(radius) | swept(brushed, 1.5)) & ~swept(erased, 1.5) for radius in (13, 5))
    outer[30:35, 2:9] = True
    assert np.array_equal(saved(study, folder), [outer, inner])
