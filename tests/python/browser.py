"""Just enough WebDriver to open a page in Firefox and ask questions of it."""

import contextlib
import json
import os
import re
import subprocess
import urllib.request
from pathlib import Path


@contextlib.contextmanager
def opened(page: Path):
    """Yields a function that runs a script's body in the page."""
    prefix = Path(os.environ["RANKCHECK_BROWSER"])
    environment = os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib"), "HOME": str(page.parent)}
    command = [prefix / "bin/geckodriver", "--port=0", "--websocket-port=0"]
    driver = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
    address = re.search(r"127\.0\.0\.1:\d+", driver.stdout.readline())[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, body=None, method="POST"):
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://{address}/{path}", data, headers, method=method)
        return json.load(direct.open(request))["value"]

    options = {
        "binary": str(prefix / "bin/FirefoxApp/firefox"),
        "args": ["--headless", "--offline", "--width=1100"],
    }
    with contextlib.ExitStack() as stack:
        stack.callback(driver.wait)
        stack.callback(driver.kill)
        made = ask("session", {"capabilities": {"alwaysMatch": {"moz:firefoxOptions": options}}})
        session = f"session/{made['sessionId']}"
        stack.callback(ask, session, method="DELETE")
        ask(f"{session}/url", {"url": page.as_uri()})
        yield lambda script: ask(f"{session}/execute/sync", {"script": script, "args": []})
