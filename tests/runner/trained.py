"""Edits of our trainer, for the `ours` fixture."""

import textwrap

START = "    run = Run(model, model.flops_per_token())\n"
LOOP = "        model.zero_grad()\n"
SMALL = {"DEPTH = 4": "DEPTH = 1", "TOTAL_BATCH = 2**11": "TOTAL_BATCH = 2**9"}


def after(anchor, code):
    indent = anchor[: len(anchor) - len(anchor.lstrip())]
    return {anchor: anchor + textwrap.indent(textwrap.dedent(code), indent) + "\n"}


def edited(script, edits):
    for old, new in edits.items():
        assert old in script, old
        script = script.replace(old, new, 1)
    return script


def run(rig, edits, **job):
    return rig.run(edited(rig.script, edits), **{"baseline": rig.baseline, **job})
