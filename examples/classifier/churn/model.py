"""The model, as config.yaml sets it."""

from pathlib import Path

import yaml
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .features import features

CONFIG = Path(__file__).parent.parent / "config.yaml"


def build(seed: int) -> Pipeline:
    config = yaml.safe_load(CONFIG.read_text(encoding="utf-8"))
    classifier = GradientBoostingClassifier(**config["model"], random_state=seed)
    return make_pipeline(FunctionTransformer(features), classifier)
