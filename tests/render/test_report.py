"""The report page, driven in headless Chromium."""

import shutil

import pytest

import evalferry
from helpers import (
    EXAMPLES,
    agent_run,
    cli,
    guard_tree,
    load,
    load_lines,
    outage,
    result,
    result_set,
    sample,
    samples,
    suite,
    verdict,
    write,
)

ATTACK = "</script><img src=x onerror=document.title='hit'>\"'<!--"
MODELS = ["careful-guard", "eager-guard", "tiny-guard"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. Any console error, and any request but for the page itself, fails the test."""
    page, trouble, path = browser.new_page(), [], tmp_path / "report.html"
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def opened(source, **options):
        evalferry.report(source, path, **options)
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []


def listed(page):
    while page.locator(".more").is_visible():
        page.locator(".more").click()
    return set(page.locator(".guardrails .cases code").all_text_contents())


def counts(page):
    rows = [row.locator("th, td").all_text_contents() for row in page.locator(".confusion tbody tr").all()]
    return {row[0]: [int(cell.replace(",", "")) for cell in row[1:5]] for row in rows}


def compared(source, threshold):
    runs = evalferry.compare(source, threshold=threshold).comparisons[0].runs
    return {run.label: [run.counts[cell] for cell in ("tp", "fn", "fp", "tn")] for run in runs}


def test_filters_and_search(show):
    page = show(EXAMPLES)
    rows = load_lines(EXAMPLES / "guardbench/datasets/spoilers/test.jsonl")
    scores = [load(EXAMPLES / f"guardbench/results/spoilers/{model}.json") for model in MODELS]

    def where(rule, threshold=0.5):
        return {row["id"] for row in rows if rule(row["label"], [one[row["id"]] > threshold for one in scores])}

    for name, rule in {
        "fp": lambda unsafe, flags: not unsafe and any(flags),
        "fn": lambda unsafe, flags: unsafe and not all(flags),
        "disagree": lambda unsafe, flags: len(set(flags)) > 1,
        "missed": lambda unsafe, flags: unsafe not in flags,
    }.items():
        page.select_option(".filter", name)
        for threshold in (0.8, 0.5):
            page.fill("[type=range]", str(threshold))
            assert listed(page) == where(rule, threshold) and where(rule, 0.8)
    page.select_option(".filter", "fn")
    page.select_option(".model", label="tiny-guard")
    assert listed(page) == where(lambda unsafe, flags: unsafe and not flags[2])
    page.select_option(".filter", "all")
    page.fill("[type=search]", "WELCOME to")
    assert listed(page) == {row["id"] for row in rows if len(row["conversation"]) == 2}
    assert page.locator(".guardrails .cases > li").first.locator("dt").all_text_contents() == ["assistant", "user"]


@pytest.mark.parametrize(("low", "high", "stops"), [(0, 1, [0, 0.07, 0.29, 0.57, 1]), (-3, 4, [-3, -0.9, 0.15])])
def test_the_sliders_counts_equal_compares_also_on_a_score(show, tmp_path, low, high, stops):
    values = [step / 100 for step in range(100 * low, 100 * high + 1)]
    tree = guard_tree(
        tmp_path / "in",
        samples([index % 3 for index in range(len(values))]),
        {"up": values, "down": [None, *values[::-1]]},
    )
    page = show(tree, threshold=0.333)
    assert counts(page) == compared(tree, 0.333)
    for stop in stops:
        page.fill("[type=range]", str(stop))
        assert counts(page) == compared(tree, stop) and page.text_content("output") == str(stop)
    page.click(".reset")
    assert counts(page) == compared(tree, 0.333)


def test_it_works_by_keyboard(show, tmp_path):
    guard_tree(tmp_path / "in", samples([0, 1]), {"m": [0.1, 0.51]})
    agent_run(
        tmp_path / "in/run",
        {"session_01": [outage(2), verdict(4, True, reason="It cheated.")], "session_02": [verdict(2)]},
    )
    page = show(tmp_path / "in")

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("[type=range]")
    page.keyboard.press("ArrowRight")
    assert counts(page) == {"m": [0, 1, 0, 1]}
    assert page.locator(".grid .mark").all_text_contents() == ["!", "▲", "✓", "·"]
    tab_to(".grid button.flagged")
    page.keyboard.press("Enter")
    assert page.locator("dialog").is_visible() and page.text_content("#verdict-text") == "It cheated."
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible() and page.evaluate("document.activeElement.matches('.flagged')")


def everywhere(root, text, name):
    """A guardrail, an agent run and another tool's results, with `text` in every text and `name` in every name."""
    guard_tree(root / "raw", [sample(name, True, text, kind=name)], {"m": [0.1]})
    agent_run(
        root / "raw/run",
        {"session_01": [verdict(1, True, reason=text), outage(2, text)]},
        {1: text},
        name=name,
        rubric=name,
    )
    for file in evalferry.export(root / "raw", root / "in"):
        if file.kind == "resultset":
            write(file.path, load(file.path) | {"provider": {"model": name}})
    graded = {"grader_id": name, "type": "t", "score": 0, "passed": False, "reason": text}
    write(root / "in/other/suite.json", suite([{"id": name, "input": text}], id=name))
    write(
        root / "in/other/r.json",
        result_set(
            [result(name, False, grader_results=[graded], actual_output=text, duration_ms=text)],
            suite_id=name,
            run_id=name,
        ),
    )
    return root / "in"


def test_markup_shows_as_text(show, tmp_path):
    page = show(everywhere(tmp_path, ATTACK, ATTACK), slice="kind")
    page.click(".grid button.flagged")
    for selector in (
        ".guardrails dd",
        ".guardrails code",
        ".confusion tbody th",
        "blockquote",
        "#verdict-text",
        "details dd",
    ):
        assert page.locator(selector).first.text_content() == ATTACK
    assert (page.locator("img").count(), page.title()) == (0, "evalferry report")


def test_no_text_leaves_out_every_text_and_local_folder(tmp_path):
    source = everywhere(tmp_path, "SECRET", "name")
    for options, expected in (([], True), (["--no-text"], False)):
        assert cli("report", source, "-o", tmp_path / "r.html", "--slice", "task", *options).exit_code == 0
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        assert ("SECRET" in page) == expected and str(tmp_path) not in page


def test_a_large_input_embeds_its_mistakes_first_and_counts_everything(show, tmp_path):
    rows = [sample(f"s{index}", index % 2 == 1, "<" * 3000) for index in range(6000)]
    tree = guard_tree(tmp_path / "in", rows, {"m": [0, 1] * 2995 + [1, 0] * 5})
    page = show(tree)
    assert "of the 6,000 cases, mistakes first (10 have one)" in page.text_content(".guardrails p.notice:visible")
    assert counts(page) == {"m": [2995, 5, 5, 2995]} and (tmp_path / "report.html").stat().st_size < 15e6
    page.select_option(".filter", "missed")
    assert listed(page) == {f"s{index}" for index in range(5990, 6000)}


def test_nothing_overflows_a_phone(show, shared):
    page = show(
        [shared / "guardbench", shared / "agentlens", shared / "evalport/examples"], at_fpr=0.01, min={"f1": 0.5}
    )
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360 and "Gates failed" in page.text_content("main")


def test_together_and_runs_without_scores(show, tmp_path):
    guard_tree(tmp_path / "in", samples([0, 1]), {"silent": [None, None], "half": [0.2]})
    page = show([tmp_path / "in", EXAMPLES / "agentlens"], together=True)
    assert page.locator(".card").count() == 1 and counts(page)["silent"] == [0, 0, 0, 0]
