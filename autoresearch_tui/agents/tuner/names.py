"""Which constants are clearly settings of the method, by their names. The tuner needs no word for those.

Anything else may define the test or the size of the workload, where a change scores better and is no gain.
"""

import re
from pathlib import PurePath

from ...campaign.goal import word_set
from ...script.constants import Constant, words
from ...script.edits import Files


def _pattern(*names: str) -> re.Pattern[str]:
    return re.compile("|".join(" ".join(names).split()))


MEASURING = word_set(
    "eval evals evaluate evaluation evaluator val valid validate validation test tests testing holdout "
    "metric metrics score scorer scoring estimate"
)
# What a constant may belong to, so that no name makes it a setting of the method.
_NOT_THE_METHOD = MEASURING | word_set(
    "split fold folds cv kfold benchmark bench dataset datasets synthetic generate simulate "
    "plot plt fig figure style font log logger logging wandb stopping checkpoint loss criterion"
)
_ANY = r"(\w+_)?"
_COUNT = r"((n|num|max)_?)?"
# These are matched against a name as `plain` gives it. A space separates the alternatives.
_FRACTIONAL = (  # even where written as a whole number
    rf"{_ANY}(lr|learning_?rate|lr_init|learning_rate_init) lr_(min|max|decay|gamma|factor|scale|mult)",
    rf"{_ANY}(weight_decay|wd|momentum|dropout|drop_?path|drop)(_(rate|prob|p|ratio))? \w+_pdrop",
    rf"{_ANY}(l1|l2)(_(ratio|reg|penalty|regularization|leaf_reg))? reg_(alpha|lambda|strength)",
    r"regulari[sz]ation(_strength)? ccp_alpha min_child_weight min_split_(gain|loss) label_smoothing",
    r"colsample_by\w+ (feature|bagging)_fraction (adam|adamw|muon)_(betas?|eps|epsilon) ema_decay",
    r"grad(ient)?_(norm_)?clip(_val|_norm)? clip_grad(_norm)? max_grad_norm ent(ropy)?_coef gae_lambda",
    r"warm(up|down)_(ratio|frac|fraction) (mixup|cutmix)(_alpha)?",
)
_OF_A_MODEL = _pattern(
    *_FRACTIONAL,
    rf"{_COUNT}(depth|estimators|trees|leaves|leaf_nodes|layers?|hidden_layers|neighbors|boost_rounds?)",
    r"min_(samples_(split|leaf)|child_samples|data_in_leaf) max_bins? (n|num)_?(kv_|attention_)?heads?",
    r"(n_|num_)?hidden(_(size|dim|units|width|channels|layer_sizes|sizes|dims))? n_embd nhid d_(model|ff)",
    r"(embed|embedding|model|head|ffn|mlp)_(dim|size|width) dim_feedforward mlp_ratio lora_(r|rank|alpha)",
)
_FRACTIONAL_WHILE_LEARNING = "c alpha betas? gamma eta lambda lam reg decay subsample"
# Elsewhere, these may be a picture's width, a benchmark's warm-up, or a constant of physics.
_WHILE_LEARNING = _pattern(
    _FRACTIONAL_WHILE_LEARNING,
    r"((per_device_)?train_|total_|mini_?)?batch(_?size)? width units filters max_features n_components",
    r"(lr_|num_)?(warm_?up|warmdown|cooldown)(_(steps|iters|epochs))? step_size (lin|fc|layer)_size",
)
_OF_AN_ALGORITHM = _pattern(
    rf"{_ANY}(chunk|tile|unroll)(_?size|_factor|_[mnkxy])? (buffer|buf|leaf|cache)_?size num_(warps|stages)"
)
_BLOCK = _pattern(r"block(_?size)?(_[mnkxy])?")  # while learning, it is the context that is scored
_IS_FRACTIONAL = _pattern(*_FRACTIONAL, _FRACTIONAL_WHILE_LEARNING)
_LEARNING_CODE = re.compile(r"\.fit\(|\.backward\(|\b(sklearn|xgboost|lightgbm|catboost|keras|optax)\b")
_LEARNERS = word_set("model optimizer optim classifier regressor estimator svm svc hyperparameters hparams")
_FITTING_CALLS = word_set("fit train params update")


def plain(name: str) -> str:
    """max_depth for maxDepth and --max-depth; beta for BETA2."""
    parts = re.findall(r"(?<![A-Za-z])[lL][12]|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return "_".join(parts).lower()


def is_learning(files: Files, constants: list[Constant]) -> bool:
    """Whether the files fit a model, or configure one."""
    return any(map(_LEARNING_CODE.search, files.values())) or any(
        words(one.name) & _LEARNERS or (_OF_A_MODEL.fullmatch(name := plain(one.key)) and name != "depth")
        for one in constants
    )


def is_of_the_method(constant: Constant, learning: bool) -> bool:
    name, owner = _meaning(constant), words(constant.owner)
    around = (constant.scope, PurePath(constant.path).stem)
    if words(constant.key) & MEASURING or any(only_measures(words(each)) for each in around):
        return False
    if owner & _NOT_THE_METHOD and constant.owner not in constant.scope.split():
        return False
    if _OF_A_MODEL.fullmatch(name) or _OF_AN_ALGORITHM.fullmatch(name):
        return True
    if not learning:
        return bool(_BLOCK.fullmatch(name))
    # The alpha of Ridge is a setting, and that of scatter is not.
    is_for_a_model = constant.kind != "argument" or not constant.owner.islower() or owner & _FITTING_CALLS
    return bool(is_for_a_model and _WHILE_LEARNING.fullmatch(name))


def is_fractional(constant: Constant) -> bool:
    return bool(_IS_FRACTIONAL.fullmatch(_meaning(constant)))


def only_measures(name: set[str]) -> bool:
    return bool(name & MEASURING) and not name & {"train", "fit"}


def _meaning(constant: Constant) -> str:
    is_dropout = constant.key in ("p", "rate") and "dropout" in words(constant.owner)
    return "dropout" if is_dropout else plain(constant.key)


def words_of(constant: Constant) -> set[str]:
    return words(_meaning(constant))
