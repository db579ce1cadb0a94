"""The benchmark's results as Markdown tables."""

from workloads import IDLE_MIB_TARGET, PEAK_MIB_TARGET, WORKLOADS


def table(header, rows):
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in [header, rule, *rows]
    )


def verdict(met):
    return "met" if met else "MISSED"


def advantage(ours, peers, target):
    # Rounded down, so that a near miss never reads as the target.
    ratio = min(peers) / ours
    return f"{int(ratio * 10) / 10}x ({target:g}x: {verdict(ratio >= target)})"


def at_most(mib, target):
    return f"{mib:.1f} ({target}: {verdict(mib <= target)})"


def figures(results, idle):
    """`results` maps a workload's name to {label: Figures}, and `idle` a label to MiB."""
    rows = [
        [name, label, f"{each.cpu_s:.3f}", f"{each.wall_s:.3f}", f"{each.peak_mib:.1f}"]
        for name, by_label in results.items()
        for label, each in by_label.items()
    ]
    rows += [["idle", label, "", "", f"{mib:.1f}"] for label, mib in idle.items()]
    return table(["Workload", "Program", "CPU s", "Wall s", "Memory MiB"], rows)


def targets(results, idle):
    """Runnel against whichever peer did better, judged for CPU and for wall time separately."""
    rows = []
    for name, by_label in results.items():
        workload, ours = WORKLOADS[name], by_label["runnel"]
        peers = [each for label, each in by_label.items() if label != "runnel"]
        cpu = wall = ""
        if peers:
            cpu = advantage(ours.cpu_s, [peer.cpu_s for peer in peers], workload.cpu_target)
            wall = advantage(ours.wall_s, [peer.wall_s for peer in peers], workload.wall_target)
        elif workload.codec == "null" and "apache" in results:
            json_cpu_s = results["apache"]["runnel"].cpu_s
            cpu = advantage(ours.cpu_s, [json_cpu_s], 1) + " than apache"
        rows.append([name, cpu, wall, at_most(ours.peak_mib, PEAK_MIB_TARGET)])
    if idle:
        rows.append(["idle", "", "", at_most(idle["runnel"], IDLE_MIB_TARGET)])
    header = ["Workload", "Less CPU (target)", "Less wall time (target)", "Memory MiB (target)"]
    return table(header, rows)
