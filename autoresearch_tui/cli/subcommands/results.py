"""`report`, `export` and `sample`: what the user takes away."""

import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from ...campaign.repository.editable import is_one_file
from ...campaign.state import Experiment
from ...campaign.storage.folder import CampaignFolder
from ...campaign.storage.reader import CampaignReader
from ...errors import UsageError, UserError
from ...files import expand_home
from ...runner.cache import cache_folder
from ...text import clean, listed
from ..locate import require_folder
from ..sources import open_own, open_source

SAMPLE_LIMIT = 10_000  # tokens


def report(parsed: Namespace) -> None:
    from ...report.write import write_report

    source, text = open_source(parsed, parsed.path), None
    if isinstance(source, CampaignReader) and not parsed.path:
        folder = source.folder.path
        try:
            text = None if source.state.settings.own_script else _sample(source, "", 200)
        except UserError as problem:
            print(f"The report has no sample. {clean(str(problem))}", file=sys.stderr)
    else:  # viewing another's campaign runs none of its code, and writes nothing beside it
        folder = cache_folder("reports") / CampaignFolder(Path(parsed.path or ".").resolve()).identity
    folder = Path(parsed.output).absolute() if parsed.output else folder
    for path in write_report(source, folder, text):
        print(clean(str(path)))


def export(parsed: Namespace) -> None:
    from ...report.export import best_changes, best_code, patch_series

    if parsed.weights is not None:
        if parsed.patch:
            raise UsageError("--weights and --patch do not go together.")
        target = expand_home(parsed.weights)
        _export_weights(CampaignReader(require_folder(parsed)), target, parsed.output)
        if not parsed.output:
            return
    campaign = open_own(require_folder(parsed))
    code = best_code(campaign)
    if not parsed.patch and not is_one_file(campaign.state.settings, code):
        _write_changes(best_changes(campaign), parsed.output)
        return
    data = os.fsencode(patch_series(campaign)) if parsed.patch else next(iter(code.values()))
    if parsed.output:
        Path(parsed.output).write_bytes(data)
    elif sys.stdout.isatty():
        print(clean(data.decode(errors="replace")), end="")
    else:
        sys.stdout.buffer.write(data)


def _export_weights(campaign: CampaignReader, target: Path, script: str | None) -> None:
    from ...report.weights import write_weights

    best, weights = _best_weights(campaign)
    if target.is_dir() or not target.parent.is_dir():
        raise UsageError(f"--weights takes the name of a file in a folder that exists; {target} is not.")
    assert campaign.state.conditions
    write_weights(weights, target, campaign.state.conditions)
    print(clean(f"{target} has the weights of #{best.id}, with their tokenizer. To load them:"))
    code = repr(script) if script else "SCRIPT"
    print(clean(f"    model, tokenizer = harness.exported.load({code}, {str(target)!r})"))
    if not script:
        print("SCRIPT is the best code, which `autoresearch export -o SCRIPT` writes.")


def _best_weights(campaign: CampaignReader) -> tuple[Experiment, Path]:
    if campaign.state.settings.own_script:
        raise UserError(
            "Your own script's weights are not kept. `autoresearch train best` trains the best code again, "
            "and keeps the files that it saves."
        )
    if (best := campaign.state.best) is None or not (weights := campaign.folder.weights(best.id)).is_file():
        raise UserError("The best code has no saved weights yet; they come with its next full run.")
    return best, weights


def _write_changes(changes: dict[str, bytes | None], folder: str | None) -> None:
    if not changes:
        raise UserError("The best code is what the campaign started from, so there is nothing to write.")
    if folder is None:
        raise UsageError(
            f"The best code differs in {listed([*changes])}. `export -o FOLDER` writes those files, "
            "and `export --patch` prints the kept changes."
        )
    for name, data in changes.items():
        path = Path(folder, name)
        if data is None:
            print(clean(f"The best code has no {name}; delete it yourself."))
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            print(clean(str(path)))


def sample(parsed: Namespace) -> None:
    if not 0 < parsed.tokens <= SAMPLE_LIMIT:
        raise UsageError(f"--tokens must be from 1 to {SAMPLE_LIMIT:,}.")
    print(clean(_sample(CampaignReader(require_folder(parsed)), parsed.prompt, parsed.tokens)))


def _sample(campaign: CampaignReader, prompt: str, tokens: int) -> str:
    from ...runner import standalone

    if (settings := campaign.state.settings).own_script:
        raise UserError("Sampling needs the included trainer: your own script's weights are not kept.")
    best, weights = _best_weights(campaign)
    with tempfile.TemporaryDirectory(prefix="autoresearch-sample-") as code:
        campaign.git.export(best.code.commit, Path(code))
        return standalone.sample(settings, campaign.folder.workspace, Path(code), weights, prompt, tokens)
