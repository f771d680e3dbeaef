"""Debian's Firefox, driven by WebDriver BiDi, and able to reach nothing but loopback."""

import json
import os
import re
from contextlib import contextmanager, suppress

from websockets.sync.client import connect

from tests.clinic import eventually
from tests.programs import program
from tests.servers import running, wait_for

# The remote agent itself turns off updates, telemetry and the like.
_OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}
ENTER = "\ue007"


class BidiError(Exception):
    pass


class Firefox:
    def __init__(self, socket):
        self.socket, self.calls = socket, 0
        self.call("session.new", capabilities={})
        self.tab = self.call("browsingContext.create", type="tab")["context"]
        self.do("browsingContext.setViewport", viewport={"width": 1440, "height": 900})

    def call(self, method, **params):
        self.calls += 1
        self.socket.send(json.dumps({"id": self.calls, "method": method, "params": params}))
        while (answer := json.loads(self.socket.recv(120))).get("id") != self.calls:
            continue
        if answer["type"] == "error":
            raise BidiError(answer["message"])
        return answer["result"]

    def do(self, method, **params):
        return self.call(method, context=self.tab, **params)

    def goto(self, url):
        self.do("browsingContext.navigate", url=url, wait="complete")

    def find(self, selector, words=""):
        """Wait for such an element that says this, in a page whose scripts have run."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        saying = f"{found}.find((each) => each.textContent.includes({json.dumps(words)}))"
        script = {"expression": f"document.readyState === 'complete' && {saying}"}

        def element():
            # The page may be on its way out.
            with suppress(BidiError):
                where = {"target": {"context": self.tab}, "awaitPromise": False}
                result = self.call("script.evaluate", **script, **where).get("result", {})
                return "sharedId" in result and {"sharedId": result["sharedId"]}

        return eventually(element)

    def type(self, text):
        keys = [{"type": way, "value": key} for key in text for way in ("keyDown", "keyUp")]
        self.do("input.performActions", actions=[{"type": "key", "id": "keys", "actions": keys}])

    def click(self, selector, words=""):
        origin = {"type": "element", "element": self.find(selector, words)}
        steps = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        steps += [{"type": way, "button": 0} for way in ("pointerDown", "pointerUp")]
        self.do("input.performActions", actions=[{"type": "pointer", "id": "m", "actions": steps}])

    def pick(self, selector, file):
        self.do("input.setFiles", element=self.find(selector), files=[str(file)])


@contextmanager
def firefox(folder):
    folder.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(v)});\n" for name, v in _OFFLINE.items())
    (folder / "user.js").write_text("".join(lines))
    command = [program("firefox-esr", "firefox-esr"), "--headless", "--no-remote"]
    command += ["--profile", str(folder), "--remote-debugging-port=0", "about:blank"]
    log = folder / "log"
    with running(command, log, env=os.environ | {"HOME": str(folder)}) as process:
        address = wait_for(process, log, lambda: re.search(r"ws://127\S+:\d+", log.read_text()))[0]
        with connect(f"{address}/session", proxy=None, max_size=None) as socket:
            yield Firefox(socket)
