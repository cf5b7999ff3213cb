"""The server under load: `python -m benchmarks.load [SCENARIO]...`. It needs Linux."""

import time
from contextlib import suppress

import click
import psutil

from benchmarks.speed.controls import locate_control
from tests.browser.driver import VIEWPORT, Visitor, find_kernels, launch_chromium, run_server

N_VISITORS = 10
WARM_UP_SECONDS = 30  # for the spare kernel and the precompilation
PAGES = ["Neighbors", "K-means", "Network", "Uncertainty"]
# Changes the seed, which refits the model and redraws every chart, and waits for the result.
CHANGE_SEED = """async (seed, changeCount) => {
    for (let index = 0; index < changeCount; index++) {
        const drawn = new Promise((resolve, reject) => {
            document.addEventListener("wineclass-drawn", resolve, { once: true });
            setTimeout(reject, 60_000, new Error("No chart was redrawn within 60 s."));
        });
        seed.value = Number(seed.value) + 1;
        seed.dispatchEvent(new Event("change", { bubbles: true }));
        await drawn;
        await new Promise((resolve) => setTimeout(resolve, 40));
    }
}"""


def measure_megabytes(*processes):
    """Return the proportional set size, which counts a shared page once across the processes."""
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def measure_cpu_seconds(root):
    total = 0
    for process in root, *root.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # user and system, with exited children
    return total


def measure_visitors(browser):
    with run_server() as (server, url):
        tabs = [browser.new_page(viewport=VIEWPORT) for _ in range(N_VISITORS)]
        time.sleep(WARM_UP_SECONDS)
        server_start, total_start = map(measure_cpu_seconds, [server, psutil.Process()])
        start = time.perf_counter()
        for tab in tabs:
            tab.evaluate("url => void setTimeout(() => location.assign(url))", url)
        for tab in tabs:
            tab.locator("[data-card=pair] .main-svg").first.wait_for(timeout=300_000)
        seconds = time.perf_counter() - start
        server_cpu = measure_cpu_seconds(server) - server_start
        browser_cpu = measure_cpu_seconds(psutil.Process()) - total_start - server_cpu
        print(f"{N_VISITORS} simultaneous visitors: the last is painted after {seconds:.1f} s")
        print(
            f"CPU per visitor: {server_cpu / N_VISITORS:.2f} s in the server and its kernels, "
            f"{browser_cpu / N_VISITORS:.2f} s in the browser"
        )
        for tab in tabs:
            tab.goto("about:blank")


def measure_memory(browser):
    with run_server() as (server, url):
        time.sleep(WARM_UP_SECONDS)
        idle = measure_megabytes(server, *server.children(recursive=True))
        visitors = [Visitor(browser, url) for _ in range(N_VISITORS)]
        for visitor in visitors:
            for page in PAGES:
                visitor.open_page(page)
        total = measure_megabytes(server, *server.children(recursive=True))
        print(f"memory: {idle:.0f} MB idle, and {(total - idle) / N_VISITORS:.0f} MB per visitor")
        for visitor in visitors:
            visitor.tab.close(run_before_unload=True)
        browser.new_page().wait_for_timeout(15_000)
        print(f"kernels 15 s after the tabs closed (one is spare): {len(find_kernels(server))}")


def measure_changes(browser):
    with run_server() as (server, url):
        time.sleep(WARM_UP_SECONDS)
        [kernel] = find_kernels(server)
        visitor = Visitor(browser, url)
        visitor.wait_until_idle()
        visitor.open_page("Neighbors")
        devtools = visitor.context.new_cdp_session(visitor.tab)
        for change_count in range(100, 1101, 100):
            locate_control(visitor, "Seed").evaluate(CHANGE_SEED, 100)
            devtools.send("HeapProfiler.collectGarbage")
            heap = devtools.send("Runtime.getHeapUsage")["usedSize"] / 2**20
            node_count = devtools.send("Memory.getDOMCounters")["nodes"]
            memory = f"kernel {kernel.memory_info().rss / 2**20:.0f} MB, browser heap {heap:.1f} MB"
            print(f"after {change_count} changes: {memory}, {node_count} DOM nodes")


SCENARIOS = {"visitors": measure_visitors, "memory": measure_memory, "changes": measure_changes}


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(SCENARIOS))
def main(scenarios):
    """Run the named SCENARIOS, or all of them."""
    for scenario in scenarios or SCENARIOS:
        with launch_chromium() as browser:
            SCENARIOS[scenario](browser)


if __name__ == "__main__":
    main()
