# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The Makefile's way in: python3 -m guest {sysroot ARCH | go | fetch MACHINE... | shell NAME}."""

import argparse
import os
import subprocess
import sys

from . import MACHINES, create, layout, parts, start
from .host import Host
from .packages import DEBIAN_ARCH, FetchError
from .qemu import Guest


def sysroot(args: argparse.Namespace) -> int:
    parts.sysroot(args.arch)
    return 0


def go(args: argparse.Namespace) -> int:
    print(parts.newest_go(layout.HOST_ARCH))
    return 0


def fetch(args: argparse.Namespace) -> int:
    for name in args.machines:
        create(name).fetch()
    return 0


def run_script(args: argparse.Namespace) -> int:
    with start(args.machine, args.sanitized) as machine:
        result = machine.sh(args.script, args.timeout, check=False)
        sys.stdout.buffer.write(os.fsencode(result.out))
        sys.stdout.flush()
        sys.stderr.buffer.write(os.fsencode(result.err))
    return result.status


def shell(args: argparse.Namespace) -> int:
    if args.script:
        return run_script(args)
    machine = create(args.machine)
    if isinstance(machine, Guest):
        return machine.shell()
    return subprocess.call(["sh", "-i"], env={**os.environ, **Host(args.sanitized).environment()})


def main() -> int:
    parser = argparse.ArgumentParser(prog="guest")
    commands = parser.add_subparsers(required=True)

    command = commands.add_parser("sysroot", help="fetch the libraries for a cross build")
    command.add_argument("arch", choices=DEBIAN_ARCH)
    command.set_defaults(run=sysroot)

    command = commands.add_parser("go", help="fetch the newest Go, and print its command's path")
    command.set_defaults(run=go)

    command = commands.add_parser("fetch", help="fetch the kernels and programs of machines")
    command.add_argument("machines", nargs="+", choices=MACHINES)
    command.set_defaults(run=fetch)

    command = commands.add_parser("shell", help="run a script, or a shell on this terminal")
    command.add_argument("machine", choices=MACHINES)
    command.add_argument("--script")
    command.add_argument("--timeout", type=float, default=600)
    command.add_argument("--sanitized", action="store_true")
    command.set_defaults(run=shell)

    args = parser.parse_args()
    try:
        return int(args.run(args))
    except (FetchError, AssertionError) as error:
        print(error, file=sys.stderr)
        return 1


sys.exit(main())
