"""Times whole processes side by side on synthetic data, and prints time, peak memory and ratios. Linux and macOS."""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
PROGRAMS = {
    "evalferry": [str(Path(sys.executable).with_name("evalferry"))],
    "baseline": [sys.executable, str(HERE / "baselines.py")],
    "typer": [sys.executable, "-c", "import typer"],
}
RESULTS = "big/model-0.results.json"


class Row(NamedTuple):
    """`time` and `memory` are the most that ours may take, as multiples of the other's."""

    title: str
    ours: str
    beside: str
    time: float | None
    memory: float | None = None
    repeats: int = 1


def tenfold(title: str, command: str, large: str, small: str) -> Row:
    return Row(title, f"evalferry {command.format(large)}", f"evalferry {command.format(small)}", 12)


ROWS = [
    Row("export / plain script", "evalferry export 300k -o out", "baseline export 300k out", 1 / 5, 1 / 5),
    Row("validate / SDK", f"evalferry validate ep-300k/{RESULTS}", f"baseline validate ep-300k/{RESULTS}", 0.5, 0.5),
    Row("compare / evaluate()", "evalferry compare 100k", "baseline evaluate 100k", 1),
    Row("--help / import typer", "evalferry --help", "typer", 3, repeats=5),
    Row("small validate / import typer", "evalferry validate ep-small/spoilers/suite.json", "typer", 3, repeats=5),
    tenfold("export, tenfold", "export {} -o out", "300k", "30k"),
    tenfold("export of sessions, tenfold", "export sessions-{} -o out", "10k", "1k"),
    tenfold("import, tenfold", "import ep-{} -o out", "300k", "30k"),
    tenfold("validate, tenfold", "validate ep-{}", "300k", "30k"),
    tenfold("run, tenfold", "run ep-{}/big/suite.json --moderate guard.py:moderate -o out", "300k", "30k"),
    tenfold("compare, tenfold", "compare {}", "100k", "10k"),
    tenfold("table, tenfold", "table {} -o out/rows.csv", "100k", "10k"),
    tenfold("report, tenfold", "report {} -o out/report.html", "100k", "10k"),
    Row("export, long texts / short", "evalferry export 30k-long -o out", "evalferry export 30k -o out", None, 1.1),
]


def measure(command: str) -> tuple[float, float]:
    """Seconds and peak megabytes. A child starts with its parent's peak, so this process holds no data."""
    shutil.rmtree("out", ignore_errors=True)
    os.sync()  # so that no process pays for the writes of the one before
    program, *arguments = command.split()
    with tempfile.TemporaryFile() as messages:
        start = time.perf_counter()
        process = subprocess.Popen([*PROGRAMS[program], *arguments], stdout=subprocess.DEVNULL, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            messages.seek(0)
            sys.exit(f"{command} failed:\n{messages.read().decode()}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def prepare() -> None:
    subprocess.run([sys.executable, HERE / "synthetic.py", "."], check=True)
    shutil.copy(HERE.parent / "examples/keyword_guard.py", "guard.py")
    shutil.copytree(HERE.parent / "examples/guardbench", "small")
    for name in ("300k", "30k", "small"):
        measure(f"evalferry export {name} -o ep-{name}")


def ratio(ours: float, beside: float, limit: float | None) -> str:
    target = "" if limit is None else f" (at most {limit:g}{', MISSED' if ours / beside > limit else ''})"
    return f"{ours / beside:.2f}{target}"


def report_page() -> str:
    """The size of the report for 100,000 samples by 10 models, and the time until it answers a search."""
    measure("evalferry report 100k -o out/report.html")
    page_file = Path("out/report.html").resolve()
    size = f"{page_file.stat().st_size / 1e6:.1f} MB (at most 15)"
    if (chromium := shutil.which("chromium")) is None:
        return f"{size}; not opened, since chromium is not on PATH"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"]).new_page()
        start = time.perf_counter()
        page.goto(page_file.as_uri())
        page.fill("[type=search]", "orchard")
        page.wait_for_selector(".cases > li")
        return f"{size}; opened and searched in {time.perf_counter() - start:.1f} s (at most 3)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the rows whose title holds this text")
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the best of so many runs")
    parser.add_argument("--keep", type=Path, help="a folder in which the data stay, for the next time or a profiler")
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "src", quiet=1)  # as pip does on installing
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        os.chdir(folder)
        os.environ |= dict.fromkeys(["GUARDBENCH_DEV_PATH", "GUARDBENCH_BASE_PATH"], scratch)
        if not Path("ep-small").exists():
            prepare()
        print("| Work / beside | Seconds | Ratio | Peak MB | Ratio |\n|---|---:|---|---:|---|")
        for row in (row for row in ROWS if options.only in row.title):
            rounds = [measure(row.ours) + measure(row.beside) for _ in range(options.rounds * row.repeats)]
            seconds, peak, their_seconds, their_peak = map(min, zip(*rounds, strict=True))
            times = f"{seconds:.2f} / {their_seconds:.2f} | {ratio(seconds, their_seconds, row.time)}"
            memory = f"{peak:.0f} / {their_peak:.0f} | {ratio(peak, their_peak, row.memory)}"
            print(f"| {row.title} | {times} | {memory} |", flush=True)
        if options.only in "report":
            print(f"\nReport page: {report_page()}")


if __name__ == "__main__":
    main()
