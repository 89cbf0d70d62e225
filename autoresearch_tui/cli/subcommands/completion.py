"""`completion`: the script that makes a shell ask this program for completions."""

from argparse import Namespace

import argcomplete


def print_script(parsed: Namespace) -> None:
    print(argcomplete.shellcode(["autoresearch"], use_defaults=False, shell=parsed.shell))
