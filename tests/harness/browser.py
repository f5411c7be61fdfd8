"""Opens a report in headless Chromium, with no network."""

import html
import json
import re
import subprocess
import tempfile
from pathlib import Path

BEFORE = """<script>
const errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.blockedURI));
</script>"""
AFTER = """<script>
const charts = {};
for (const canvas of document.querySelectorAll("canvas"))
  charts[canvas.id] = Chart.getChart(canvas).data.datasets[0].data.length;
const tags = [...new Set([...document.querySelectorAll("*")].map((element) => element.localName))];
const text = [...document.body.children]
  .filter((element) => element.localName != "script")
  .map((element) => element.textContent).join("\\n");
const shown = { charts, errors, tags, text, title: document.title,
  milliseconds: performance.now() };
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(shown);
</script>"""


def _chromium(folder, *arguments):
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={folder}/profile"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *flags, *offline, "--no-proxy-server", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def opened(path):
    """Its text, tags, script errors, the points in each chart, and when it was drawn."""
    with tempfile.TemporaryDirectory() as folder:
        probed = Path(folder, "probed.html")
        probed.write_text(path.read_text().replace("<title>", BEFORE + "<title>", 1) + AFTER)
        document = _chromium(folder, "--dump-dom", probed.as_uri())
    return json.loads(html.unescape(re.findall(r"<output>(.*)</output>", document, re.S)[-1]))


def screenshot(path, image, size=(1120, 900)):
    with tempfile.TemporaryDirectory() as folder:
        window = f"--window-size={size[0]},{size[1]}"
        _chromium(folder, "--hide-scrollbars", window, f"--screenshot={image}", path.as_uri())
