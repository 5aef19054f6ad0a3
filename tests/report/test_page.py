import json
import os
import re
import shutil
import subprocess
from copy import copy
from dataclasses import replace
from html import escape, unescape

import numpy as np
import pandas as pd
import pytest
from planted import planted, quick

from unbraid import diagnose
from unbraid.report.page import render
from unbraid.report.report_data import ReportData

NAMES = ["<script>document.title='ran'</script>", '"><img src=x onerror=alert(1)>', "温度" * 100]
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "google-chrome", "chrome"])), None)
MEASURE = """<script>
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const box = (selector) => page.querySelector(selector).getBoundingClientRect();
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      drawn: [...page.images].map((image) => image.naturalWidth > 0 && image.width > 80),
      verdict_top: box("#verdict").top,
      side_by_side: box(".factor ol").top < box(".factor .trace").bottom,
      scripts: page.scripts.length,
      text: page.body.innerText,
    };
  });
  document.body.textContent = JSON.stringify(found);
};
</script>"""


@pytest.fixture(scope="module")
def content():
    frame = pd.DataFrame(planted(1000, 3)[1], columns=NAMES)
    model = quick().fit(frame)
    classes = np.array(NAMES, dtype=object)[np.arange(1000) % 3]
    users = {"files": NAMES, "notes": NAMES, "colours": {NAMES[0]: classes}}
    return ReportData(model, diagnose(model, frame), model.transform(frame), **users)


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_the_page_in_a_browser_wide_and_narrow(content, tmp_path):
    page = escape(render(content))
    frames = "".join(f'<iframe width="{w}" srcdoc="{page}"></iframe>' for w in (1280, 360))
    (tmp_path / "both.html").write_text(f'<meta charset="utf-8">{frames}{MEASURE}', "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/u"]
    command.append((tmp_path / "both.html").as_uri())
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    wide, narrow = json.loads(unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (wide["side_by_side"], narrow["side_by_side"]) == (True, False)
    for view in (wide, narrow):
        assert (view["overflow"], view["scripts"], view["drawn"]) == (0, 0, [True] * 6)
        assert view["verdict_top"] < 40
        assert view["text"].startswith(content.diagnosis.headline)
        assert all(name in view["text"] for name in NAMES[:2])


def test_many_rows_of_forty_factors_stay_under_5_mb(content):
    """Noise and a continuous colour, which compress worst."""
    rng, found, names = np.random.default_rng(0), content.diagnosis, [f"f{k}" for k in range(40)]
    model = copy(content.model)
    model.n_components_ = 40
    many = replace(
        found,
        factors=found.factors.iloc[[0] * 40].set_axis(names),
        attribution=found.attribution.iloc[:, [0] * 40],
        loadings=found.loadings.iloc[:, [0] * 40],
        steps=rng.normal(size=(8000, 40)),
    )
    factors = np.lib.stride_tricks.sliding_window_view(rng.normal(size=200_000), 40)
    colours = {f"c{k}": factors[:, k] for k in range(9, 13)}
    large = replace(content, model=model, diagnosis=many, factors=factors, colours=colours)
    assert 10**6 < len(render(large).encode()) < 5 * 10**6
