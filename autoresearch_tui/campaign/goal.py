"""Whether a lower or a higher score is better, as far as a metric's name tells."""

import re
import unicodedata
from collections.abc import Mapping

from ..errors import UsageError
from ..text import one_line
from .settings import Goal, Settings


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LOWER = word_set(
    "bpb bpc bpt loss nll ppl perplexity entropy err error errors rmse mse mae mape smape rmsle wer cer eer "
    "fid lpips brier logloss mlogloss crps latency ms us μs ns time sec seconds secs minutes duration "
    "elapsed runtime cycles allocs allocations size bytes kb mb gb kib mib gib cost regret failures "
    "failed violations warnings"
)
_HIGHER = word_set(
    "acc accuracy auc auroc auprc f1 mcc precision recall bleu chrf rouge iou miou dice ndcg mrr map r2 "
    "pearson spearman silhouette psnr ssim reward sharpe sortino profit throughput bandwidth speedup "
    "coverage elo fps qps rps tps tflops gflops winrate passed solved"
)
# With one of these, the rest of a name may mean its opposite.
_TURNING = word_set(
    "neg negative inv inverse reduction saved savings drop gap free remaining left processed survival"
)
_RATE = re.compile(
    r"(^|_)((tok|toks|tokens|ops|req|samples|steps|it|bytes|[kmg]i?b)_(per_)?|per_)(s|ms|secs?|seconds?)(?=_|$)"
)
_SAID = r"\b({0}) (is )?better\b|\b(direction|goal) (({0}|{1})$|{1}imi[sz]e\b)"
_LOWER_SAID = re.compile(_SAID.format("lower|smaller", "min"))
_HIGHER_SAID = re.compile(_SAID.format("higher|larger", "max"))


def parts(name: str) -> list[str]:
    """`valBpb (mean)` gives val, bpb and mean."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", name[:200]))
    return re.findall(r"[^\W_]+|[✅✓✔❌✗✘💥]", spaced.lower())


def goal_named(metric: str) -> Goal | None:
    words = parts(metric)
    if said := goal_said(metric):
        return said
    if {*words} & _TURNING:
        return None
    rest, rates = _RATE.subn("", "_".join(words))  # the ms of tokens_per_ms is no latency
    higher, lower = bool({*words} & _HIGHER or rates), bool({*rest.split("_")} & _LOWER)
    return None if higher == lower else "max" if higher else "min"


def goal_said(text: str) -> Goal | None:
    """From `higher is better` or `goal: min`, but not from a remark like `goal: higher batch sizes`."""
    words = " ".join(parts(text))
    lower, higher = "↓" in text or _LOWER_SAID.search(words), "↑" in text or _HIGHER_SAID.search(words)
    return None if bool(lower) == bool(higher) else "min" if lower else "max"


def unclear_goal(metric: str) -> UsageError:
    return UsageError(f"Is a lower or a higher {one_line(metric)} better? Give --goal min or --goal max.")


def with_goal(options: Mapping[str, object], earlier: Settings) -> dict[str, object]:
    """Options that choose another metric than the earlier settings', with its direction if they lack it."""
    metric, pattern = str(options.get("metric", earlier.metric)), options.get("metric_pattern")
    has_no_name = pattern not in (None, earlier.metric_pattern) and "metric" not in options
    if "goal" in options or (parts(metric) == parts(earlier.metric) and not has_no_name):
        return dict(options)
    if has_no_name or not (goal := goal_named(metric)):
        raise unclear_goal("score" if has_no_name else metric)
    return {**options, "goal": goal}
