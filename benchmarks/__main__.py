"""Runs the benchmarks that are named, or all of them, and prints one table. It needs a quiet machine."""

import os
import sys
from importlib import import_module

import click

from benchmarks.samples import Samples
from gateway.doctor.containers import PUBLIC_REGISTRY

BENCHMARKS = (
    "deploy",
    "containers",
    "acceptance",
    "scale",
    "footprint",
    "storage",
    "previews",
    "inputs",
    "layouts",
    "door",
    "groups",
    "sites",
    "network",
    "connections",
    "grants",
    "logs",
    "ledger",
    "fleet",
    "merge",
    "home",
    "bridge",
    "approvals",
    "backup",
    "swarm",
    "python.acceptance",
    "python.migrations",
    "python.redeploy",
    "python.first_deploy",
    "python.disk",
)
"""Each is a module whose `measure(samples)` yields rows."""


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option(
    "--registry",
    envvar="INTERNAL_APP_NPM_REGISTRY",
    default=PUBLIC_REGISTRY,
    help="Where the sample apps' packages come from.",
)
def main(names, registry):
    samples = Samples(registry)
    load = os.getloadavg()[0]
    missed = False

    click.echo("| Measure | Result | Target | From |\n|---|---|---|---|")
    for name in names or BENCHMARKS:
        click.echo(f"| **{name}** | | | |")
        for row in import_module(f"benchmarks.{name}").measure(samples):
            verdict = " **missed**" if row.met is False else ""
            click.echo(f"| {row.measure} | {row.result} | {row.target}{verdict} | {row.basis} |")
            missed |= row.met is False

    click.echo(f"\n{os.cpu_count()} cores, load {load:.1f} at the start.")
    sys.exit(missed)


if __name__ == "__main__":
    main()
