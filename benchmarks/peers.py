"""MAPIE's LAC sets from ready-made probabilities, with no model in the way."""

import numpy as np
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin


class _Given(ClassifierMixin, BaseEstimator):
    def fit(self, probs, _=None):
        self.classes_ = np.arange(probs.shape[1])
        return self

    def predict_proba(self, probs):
        return probs

    def predict(self, probs):
        return probs.argmax(axis=1)


def mapie_sets(probs, answers, test_probs, coverage):
    mapie = SplitConformalClassifier(_Given().fit(probs), coverage, "lac", prefit=True)
    return mapie.conformalize(probs, answers).predict_set(test_probs)[1][..., 0]
