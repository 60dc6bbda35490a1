import time


def best(call, repeats=3):
    """The least of several wall-clock times, in seconds. Other programs only ever add to one."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")
