"""Headless Chromium, driven over its DevTools pipe."""

import json
import os
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager

from tests.support import unavailable

_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe --window-size=1280,800"""
_PATIENCE = 90
_IS_LOADED = "location.protocol != 'about:' && document.readyState == 'complete'"
TROUBLE = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Page.javascriptDialogOpening")


class Tab:
    def __init__(self, process):
        self.process, self.events, self.sent, self.unread, self.session = process, [], 0, b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def open(self, url):
        with self._loading():
            self.call("Page.navigate", url=url)

    def follow(self, selector, text="", across=0.5):
        """Click with the mouse on the first such element that has this text, and wait for the next page."""
        found = f"[...document.querySelectorAll({selector!r})].find(e => e.textContent.includes({text!r}))"
        box = self.value(f"(e => (e.scrollIntoView({{block: 'center'}}), e.getBoundingClientRect().toJSON()))({found})")
        place = {"x": box["left"] + box["width"] * across, "y": box["top"] + box["height"] / 2}
        with self._loading():
            for kind in ("mousePressed", "mouseReleased"):
                self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, key):
        code, text = {"Tab": (9, ""), "Enter": (13, "\r")}[key]
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text)

    def enter(self):
        with self._loading():
            self.press("Enter")

    def text(self, selector="body"):
        return self.value(f"document.querySelector({selector!r}).innerText")

    @contextmanager
    def _loading(self):
        self.events.clear()
        yield
        while not (self.seen("Page.loadEventFired") and self.value(_IS_LOADED)):
            self._receive()

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"]["value"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def call(self, method, **params):
        self.sent += 1
        self.process.stdin.write(
            json.dumps({"id": self.sent, "method": method, "params": params, **self.session}).encode() + b"\0"
        )
        while (message := self._receive()).get("id") != self.sent:
            pass
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], _PATIENCE)[0], "the browser does not answer"
            more = self.process.stdout.read(2**20)
            assert more, "the browser has gone"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]


@contextmanager
def chromium(profile):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        unavailable("there is no Chromium on the PATH")
    flags = [*_FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    # It takes commands on descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            yield Tab(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
