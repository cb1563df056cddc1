"""Why C-IP loses to entropy in 20 Questions. No model runs.

The games are those of the shipped calibration. Each answer is drawn from the guesser's own chances,
so that the choice of questions is all that differs.
"""

from pathlib import Path

import numpy as np
from tables import row, share

from cr_ros.conformal import load, steering, traces
from cr_ros.dialogue import policies
from cr_ros.dialogue.twenty.knowledge import AnswerPredictor
from cr_ros.share import data_folder

GAMES = Path(__file__).parent / "traces/twenty_questions_calibration.jsonl.gz"
TURNS = 20
COVERAGE = 0.9


def play(game, objective, rng):
    """For each turn: the belief in the secret, whether it leads, and whether questions tied."""
    yes, secret, says_yes = game
    likelihoods = np.stack([yes, 1 - yes], axis=1)
    belief = np.full(yes.shape[1], 1 / yes.shape[1])
    is_new = np.ones(len(yes), bool)
    for turn in range(TURNS):
        chances = likelihoods @ belief
        beliefs = likelihoods * belief / chances[..., None]
        costs = np.where(is_new, objective(chances, beliefs, turn), np.inf)
        best = np.flatnonzero(costs <= costs.min() + 1e-12)
        question = rng.choice(best)
        is_new[question] = False
        belief = beliefs[question, 0 if says_yes[question] else 1]
        yield belief[secret], belief.argmax() == secret, len(best) > 1


def entropy(chances, beliefs, _):
    return policies._expected_entropy(chances, beliefs)


def set_size(floors, by_entropy=False):
    def objective(chances, beliefs, turn):
        sizes = policies._log_expected_set_size(chances, beliefs, floors[turn]).round(6)
        return sizes + 1e-7 * entropy(chances, beliefs, turn) if by_entropy else sizes

    return objective


def smooth_size(floors):
    """An option counts for a half at the threshold, and gradually for more or less beside it."""
    return lambda chances, beliefs, turn: np.sum(
        chances * (beliefs / (beliefs + floors[turn])).sum(-1), axis=-1
    )


def main():
    rng = np.random.default_rng(0)
    predictor = AnswerPredictor(None, None)
    games = []
    for _, record in traces.read(GAMES):
        yes = predictor.chances(record.options, predictor.link.questions)
        secret = record.answer_index()
        games.append((yes, secret, rng.random(len(yes)) < yes[:, secret]))

    def show(name, objective):
        played = np.array([list(play(game, objective, rng)) for game in games])
        row(name, share(played[:, -1, 1] > 0), f"{100 * played[..., 2].mean():.0f}")
        return np.quantile(played[..., 0], 1 - COVERAGE, axis=0)

    row("Policy", "Best guess", "Turns with a tie")
    from_many = show("Random", lambda chances, *_: np.zeros(len(chances)))
    show("Entropy", entropy)
    shipped = steering.floors(load(data_folder() / "pilot_20q_factored_uniform.jsonl"), COVERAGE)
    show("C-IP, ties at random", set_size(shipped))
    show("C-IP, ties at random, thresholds from 300 games", set_size(from_many))
    show("C-IP, ties by entropy", set_size(shipped, by_entropy=True))
    show("C-IP with a smooth count", smooth_size(shipped))


if __name__ == "__main__":
    main()
