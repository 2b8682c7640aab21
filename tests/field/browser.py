# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Headless Chromium in an empty network namespace, driven by the DevTools protocol over pipes."""

import json
import os
import select
import subprocess
import time
from pathlib import Path
from typing import Any

TIMEOUT = 120
COMPLAINTS = {"Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded",
              "Page.javascriptDialogOpening"}


class Browser:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        # Chromium reads descriptor 3 and writes 4. It refuses its sandbox to root.
        self.process = subprocess.Popen(
            ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
             'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "-", "--headless",
             "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
             "--disable-background-networking", f"--user-data-dir={directory}/profile",
             "about:blank"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
            env=os.environ | {"HOME": str(directory)})
        self.pending = b""
        self.serial = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.pending:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "Chromium is silent"
            more = self.process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self.pending += more
        text, self.pending = self.pending.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: Any) -> Any:
        assert self.process.stdin
        self.serial += 1
        request = {"id": self.serial, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.serial:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, page: bytes, width: int = 1200) -> None:
        path = self.directory / f"{self.serial}.html"
        path.write_bytes(page)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800,
                  deviceScaleFactor=1, mobile=False)
        self.url = path.as_uri()
        self.events = []
        self.call("Performance.disable")
        self.call("Performance.enable", timeDomain="threadTicks")
        self.call("Page.navigate", url=self.url)
        while self.value("document.readyState + location.href") != f"complete{self.url}":
            time.sleep(0.01)

    def value(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector: str) -> Any:
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})]"
                          ".map(each => each.textContent)")

    def element(self, selector: str, text: str = "") -> str:
        """An expression for the first that holds the text."""
        return (f"[...document.querySelectorAll({json.dumps(selector)})]"
                f".find(each => each.textContent.includes({json.dumps(text)}))")

    def click(self, selector: str, text: str = "") -> None:
        """With the mouse, so whatever is hidden or covered does not get it."""
        element = self.element(selector, text)
        self.value(f"{element}.scrollIntoView({{block: 'center', inline: 'center'}})")
        box = self.value(f"{element}.getBoundingClientRect().toJSON()")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1,
                      x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    def type(self, placeholder: str, text: str) -> None:
        field = self.element(f"input[placeholder^={placeholder}]")
        self.value(f"{field}.focus(), {field}.select()")
        self.call("Input.insertText", text=text)

    def cpu_seconds(self) -> Any:
        """What the page's thread has used to parse, run, lay out and paint it."""
        return next(metric["value"] for metric in self.call("Performance.getMetrics")["metrics"]
                    if metric["name"] == "TaskDuration")

    def faults(self) -> list[Any]:
        """What the page has logged, thrown or asked for since it was opened."""
        self.value("0")
        return [event for event in self.events if event["method"] in COMPLAINTS or (
            event["method"] == "Network.requestWillBeSent"
            and event["params"]["request"]["url"] != self.url)]
