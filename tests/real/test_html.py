"""The HTML report in Chromium. It needs Debian's chromium and fonts-dejavu-core."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lxml import html

from tenantbleed.report.html import render_html
from tests.support.reports import failing, hostile

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--virtual-time-budget=8000",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# The report allows no script, so a page around it does the measuring.
FRAME = """<!doctype html><link rel="icon" href="data:,"><pre></pre>
<iframe src="report.html" width="WIDTH" height="900"></iframe>
<script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  const spills = text => {
    const inner = text.getBBox(), outer = text.parentNode.firstChild.getBBox();
    return inner.x + inner.width > outer.x + outer.width || inner.y + inner.height > outer.y + outer.height;
  };
  const shade = colour => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 3;
  const style = frames[0].getComputedStyle(page.body);
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.body.innerText.trim(),
    active: all("script, img, iframe, [onerror], a[href]:not([href^='#finding-'])").length,
    sideways: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    drawn: all("svg g text").length,
    spilling: all("svg g text").filter(spills).map(text => text.textContent),
    paper: shade(style.backgroundColor),
    ink: shade(style.color),
  });
};
</script>"""


def browse(directory, report, *flags, width=1100):
    """What the browser made of the page, and every path that it asked for."""
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    (directory / "report.html").write_bytes(render_html(report))
    (directory / "index.html").write_text(FRAME.replace("WIDTH", str(width)))
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/"
            command = [
                chromium,
                *FLAGS,
                *flags,
                f"--user-data-dir={directory / 'profile'}",
                "--dump-dom",
                url,
            ]
            done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
        finally:
            server.shutdown()
    return json.loads(html.fromstring(done.stdout).findtext(".//pre")), asked


def test_the_page_draws_from_one_file_with_its_verdict_first(tmp_path):
    seen, asked = browse(tmp_path, failing())
    assert asked == ["/", "/report.html"]
    assert seen["text"].startswith("FAIL")
    assert seen["drawn"] > 10
    assert (seen["spilling"], seen["sideways"]) == ([], 0)
    assert seen["paper"] > 200 > 60 > seen["ink"]


def test_hostile_text_stays_text_on_a_narrow_dark_screen(tmp_path):
    seen, asked = browse(tmp_path, hostile(), "--blink-settings=preferredColorScheme=0", width=420)
    assert asked == ["/", "/report.html"]
    assert "<img src=x onerror=alert(1)>" in seen["text"]
    assert (seen["active"], seen["spilling"], seen["sideways"]) == (0, [], 0)
    assert seen["ink"] > 200 > 60 > seen["paper"]
