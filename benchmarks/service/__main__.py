"""Time each feature at a typical size and at ten times that size. A full run writes the results."""

import argparse
import os
import secrets
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from benchmarks.service.harness import Harness
from benchmarks.service.parts import PARTS, STORES, Part, PartResults
from tests.helpers.processes import ServiceProcesses
from tests.web.page_actions import CHROMIUM_FLAGS

RESULTS_PATH = Path(__file__).parents[1] / "results" / "service.md"
REQUIRED_PROGRAMS = ("chromium", "redis-server", "time")


def run_part(part: Part, store: str, browser: Browser, seed: int, quick: bool) -> PartResults:
    """Run `part` on a new service, at its typical size first. Both stores get the same inputs."""
    results = {}
    with (
        TemporaryDirectory() as directory,
        ServiceProcesses(Path(directory), store.lower()) as service,
    ):
        harness = Harness(service, browser, np.random.default_rng(seed), quick)
        if part.typical_size:
            harness.start_process("up")
        for size in sorted({part.typical_size, part.typical_size * (1 if quick else 10)}):
            results[store, size] = harness.measurements = {}
            part.run(harness, size)
        harness.kill_processes()
    return results


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.service", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--store", choices=STORES, help="run on this backend only")
    parser.add_argument("--quick", action="store_true", help="typical size only, no repetitions")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000), help="input seed")
    options = parser.parse_args()
    if unknown_parts := set(options.parts) - set(PARTS):
        parser.error(f"PART must be one of {', '.join(PARTS)}, got {', '.join(unknown_parts)}")
    if missing_programs := [name for name in REQUIRED_PROGRAMS if not shutil.which(name)]:
        parser.error(f"these programs must be on the PATH: {', '.join(missing_programs)}")

    results = {name: {} for name in options.parts or PARTS}
    print(f"Seed {options.seed}", file=sys.stderr)
    start_time, load_average = time.monotonic(), os.getloadavg()[0]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        for name, part_results in results.items():
            for store in [options.store] if options.store else STORES:
                print(f"{time.monotonic() - start_time:3.0f} s: {name} on {store}", file=sys.stderr)
                part_results |= run_part(PARTS[name], store, browser, options.seed, options.quick)
        chromium_version = browser.version

    # Deferred import: it loads torch, which would inflate the memory measured for the SDK.
    from benchmarks.service import report

    elapsed = time.monotonic() - start_time
    sections = [report.format_introduction(options.seed, elapsed, load_average, chromium_version)]
    if not options.quick:
        sections.append(report.format_targets(results))
    sections += [report.format_part(name, part_results) for name, part_results in results.items()]
    text = "\n\n".join(filter(None, sections))
    print(text)
    if not (options.parts or options.store or options.quick):
        RESULTS_PATH.write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
