"""Pages in a real browser, and the links between them."""

import shutil
from contextlib import contextmanager
from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = (320, 390, 768, 1024, 1280)

LAYOUT_FAULTS = """() => {
  const faults = [], boxOf = element => element.getBoundingClientRect(), width = innerWidth;
  const shown = selector => [...document.querySelectorAll(selector)].filter(one => boxOf(one).width > 0);
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  for (const chart of shown("svg")) {
    const labels = [...chart.querySelectorAll("text")].filter(one => !one.closest(".mark") && boxOf(one).width);
    labels.forEach((one, at) => {
      const a = boxOf(one);
      if (a.left < 0 || a.right > width) faults.push(`${one.textContent} is off the page`);
      for (const other of labels.slice(0, at)) {
        const b = boxOf(other);
        if (a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom)
          faults.push(`${one.textContent} overlaps ${other.textContent}`);
      }
    });
  }
  for (const cell of shown("td, th")) {
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push(`${cell.innerText} spills out of its cell`);
    if (boxOf(cell).right > width && !(width < 1000 && cell.closest(".heat")))
      faults.push(`${cell.innerText} is hidden`);
    const isHeaded = boxOf(cell.closest("table").tHead).width || getComputedStyle(cell, "::before").content != "none";
    if (cell.matches("td:not(.wide)") && !isHeaded) faults.push(`${cell.innerText} has no heading`);
  }
  return faults;
}"""

# By the formula of WCAG 2, for all text on the colours that are stacked behind it.
LEAST_CONTRAST = """() => {
  const parsed = colour => colour.match(/[\\d.]+/g).map(Number);
  const linear = part => (part /= 255) <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = element => {
    const [r, g, b, alpha = 1] = parsed(getComputedStyle(element).backgroundColor);
    if (alpha == 1) return [r, g, b];
    return behind(element.parentElement).map((under, at) => alpha * [r, g, b][at] + (1 - alpha) * under);
  };
  const hasText = element => [...element.childNodes].some(node => node.nodeType == 3 && node.data.trim());
  return [...document.querySelectorAll("main *:not(title)")].filter(hasText).map(element => {
    const style = getComputedStyle(element), ink = light(parsed(element.closest("svg") ? style.fill : style.color));
    const paper = light(behind(element));
    return [Math.max(ink / paper, paper / ink), element.textContent, paper];
  }).sort((a, b) => a[0] - b[0])[0];
}"""


@contextmanager
def launch_browser(**options):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page(**options)


def expand_details(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def check_looks(page, path):
    """With every fold open, from a small phone to a desktop, in light and in dark."""
    page.goto(path if isinstance(path, str) else path.as_uri())
    expand_details(page)
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert not (faults := page.evaluate(LAYOUT_FAULTS)), (path, width, faults[:5])
    for scheme, paper in {"dark": "rgb(20, 24, 30)", "light": "rgb(255, 255, 255)"}.items():
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == paper
        assert (least := page.evaluate(LEAST_CONTRAST))[0] >= 4.5, (path, scheme, least)


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.anchors = [], {""}
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.links += [given["href"]] if tag == "a" else []
        self.anchors.add(given.get("id", ""))


def visit_pages(reports):
    """Each page that the index leads to, with the files that it links to. Every link must lead somewhere."""
    found, waiting, parsed = {}, [reports / "index.html"], {path: Parsed(path) for path in reports.rglob("*.html")}
    while waiting:
        if (page := waiting.pop()) in found:
            continue
        found[page] = set()
        for address, anchor in map(urldefrag, parsed[page].links):
            target = (page.parent / unquote(address)).resolve() if address else page
            assert target.is_file(), (page, address)
            assert not anchor or anchor in parsed[target].anchors, (page, anchor)
            found[page].add(target)
        waiting += found[page] & parsed.keys()
    return found
