"""Fitting the fused model, from any number of labels and unlabelled samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import softmax

from zsl_jax.compilation import compiled
from zsl_jax.contracts import Classes, Weights
from zsl_jax.core.regression import Matrix, unit_rows
from zsl_jax.methods.fusion import evidence
from zsl_jax.methods.fusion.evidence import FOLDS, Fold
from zsl_jax.methods.fusion.means import Prior, fit_prior
from zsl_jax.methods.fusion.names import NameScore, name_score
from zsl_jax.methods.fusion.novelty import fit_novelty
from zsl_jax.methods.fusion.pool import Graph, agreement, graph_of, memberships, pool_moments
from zsl_jax.methods.fusion.samples import (
    MOST_POOL_ROWS,
    Mask,
    Moments,
    Places,
    block_slices,
    content_ranks,
    scaled,
    spaced,
    squares_of,
    thinned,
)
from zsl_jax.methods.fusion.terms import Head, Terms, TermWeights, terms_of, weight_prior
from zsl_jax.scorers import Standardise, to_tree
from zsl_jax.stages.threads import blas_threads_for

# No array of samples by classes has more cells than this.
_MOST_CELLS = 2**24
_MOST_ROWS_FOR_WEIGHTS = 256
_USUAL_NAME_FACTOR, _MOST_NAME_FACTOR = 1.5, 6.0
# With this many samples, what is measured on them has as much say as its default.
_HALF_SAY = 10


class Settings(NamedTuple):
    covariance_prior: float = 2.0
    pool_weight: float = 0.5
    iterations: int = 3


class _Problem(NamedTuple):
    """The rows are scaled and centred, and the labelled ones are sorted by class."""

    rows: Matrix
    labels: Places
    is_real: Mask
    pool: Matrix
    blocks: list[slice]
    moments: Moments
    graph: Graph
    anchors: Places
    """The labelled rows that are in the graph."""
    pool_squares: tuple[Array, ...]
    names: list[NameScore]
    prior: Prior
    settings: Settings


def fit_fused(
    labelled: Matrix,
    labels: Places,
    pool: Matrix,
    classes: Classes,
    *,
    blocks: Sequence[int] = (),
    stand_in: Mask | None = None,
    settings: Settings = Settings(),  # noqa: B008
) -> Weights:
    """A `stand_in` is a row that teaches, but is no real sample, and so is never held out."""
    with jax.default_matmul_precision("highest"), blas_threads_for(labelled.shape[1]):
        is_real = np.ones(len(labels), bool) if stand_in is None else ~stand_in
        return _fit(labelled, labels, is_real, pool, classes, blocks, settings)


def _fit(
    labelled: Matrix,
    labels: Places,
    is_real: Mask,
    pool: Matrix,
    classes: Classes,
    widths: Sequence[int],
    settings: Settings,
) -> Weights:
    count, blocks = len(classes.has_name), block_slices(widths or [labelled.shape[1]])
    nodes = min(MOST_POOL_ROWS, 1 << (_MOST_CELLS // count).bit_length() - 1)
    pool = pool[thinned(pool, nodes - min(len(labels), nodes // 4))]
    ranks = content_ranks(labelled)
    order = np.lexsort([ranks, labels])
    labels, is_real = labels[order], is_real[order]
    given = np.concatenate([labelled[order], pool[np.argsort(content_ranks(pool))]], dtype="f")
    layers, both = scaled(given, classes.has_name.any())
    centre = both.sum(axis=0) / np.float32(max(len(both), 1))
    both -= centre
    problem, variances = _problem(both, centre, labels, is_real, classes, blocks, nodes, settings)
    folds = evidence.deal_folds(labels, ranks[order], is_real, count, _MOST_CELLS // count // 2)

    name_factors, name_accuracy = np.transpose([*map(_name_factor, [problem] * 9, range(len(blocks)))])
    # A pool with a sample or two for each class says less than the names do.
    telling = len(pool) ** 2 / (len(pool) + 2 * count)
    trust = (len(labels) + telling) / max(len(both), 1)
    prior = weight_prior(name_factors, trust, problem.moments.counts[classes.is_other].sum() > 1)
    first, terms = _weigh(problem, folds, prior, prior[0], 0)
    weights, iterations = first, settings.iterations * bool(len(pool))
    if iterations:
        weights, terms = _weigh(problem, folds, prior, first, iterations)
    whole, members = _terms(problem, np.zeros(len(labels), bool), first, iterations)
    head = whole.head(weights)

    judged = np.concatenate([np.arange(0), *(fold.judged for fold in folds)])
    logits = np.concatenate(
        [np.zeros((0, count), np.float32)]
        + [t.head(weights)(problem.rows[f.judged]) for f, t in zip(folds, terms, strict=True)]
    )
    say = np.concatenate([np.zeros(0), *(fold.weights for fold in folds)])
    factor, accuracy = _calibrate(problem, first, weights, members, logits, labels[judged], say)
    sides = [np.full(len(fold.judged), fold.hides_classes) for fold in folds]
    novelty, held_novelty = _novelty(problem, both, centre, classes, folds, name_accuracy.max())
    return {
        "layers": [to_tree(layer) for layer in (*layers, Standardise(centre))],
        "head": Head(*(np.float32(factor) * part for part in head))._asdict(),
        "novelty": novelty,
        "held_out": {
            "rows": order[judged],
            "labels": labels[judged],
            "logits": np.float32(factor) * logits,
            "without_class": np.concatenate([np.zeros(0, bool), *sides]),
            "novelty": held_novelty,
        },
        "accuracy": accuracy,
        "term_weights": np.float32(factor) * weights,
        "variances": variances,
    }


def _problem(
    both: Matrix,
    centre: np.ndarray,
    labels: Places,
    is_real: Mask,
    classes: Classes,
    blocks: list[slice],
    nodes: int,
    settings: Settings,
) -> tuple[_Problem, dict[str, float]]:
    rows, pool, count = both[: len(labels)], both[len(labels) :], len(classes.has_name)
    # No more labelled rows than fill the size that the pool is padded to.
    room = 1 << (len(pool) + min(len(rows), nodes // 4) - 1).bit_length()
    anchors = spaced(len(rows), room - len(pool))
    vectors = classes.names if classes.has_name.any() else np.zeros((count, both.shape[1]), "f")
    some = both[spaced(len(both), nodes // 2)]
    names = [name_score(vectors[:, b], classes.is_other, some[:, b], centre[b]) for b in blocks]
    moments = Moments.of(rows, labels, count, blocks)
    spreads = [np.sum(some[:, b] ** 2) / max(some[:, b].size, 1) for b in blocks]
    spreads = np.float32([spread if spread > 1e-12 else 1 / both.shape[1] for spread in spreads])
    prior, variances = fit_prior(classes, moments, spreads, settings.covariance_prior)
    graph, squares = graph_of(pool, rows[anchors]), jax.device_put(squares_of(pool, blocks))
    parts = moments, graph, anchors, squares, names, jax.device_put(prior), settings
    return _Problem(rows, labels, is_real, pool, blocks, *parts), variances


def _name_factor(problem: _Problem, number: int) -> tuple[float, float]:
    """The factor that makes one block's name scores true logits, and their estimated accuracy."""
    block, score = problem.blocks[number], problem.names[number]
    named, nodes = score.has_name, len(problem.pool) + len(problem.anchors)
    if not named.any():
        return 0, 0
    centre, accuracy = _USUAL_NAME_FACTOR, 0.5
    if len(problem.pool) > 1 and named.sum() > 1:
        scores = score(np.asarray(problem.graph.rows)[:nodes, block])[:, named]
        accuracy = agreement(problem.graph, scores, np.arange(nodes))
        measured = min(evidence.factor_for(scores, accuracy), _MOST_NAME_FACTOR)
        centre *= (measured / centre) ** (nodes / (nodes + _HALF_SAY))
    told = np.flatnonzero(problem.is_real & named[problem.labels])
    told = told[spaced(len(told), 2 * _MOST_ROWS_FOR_WEIGHTS)]
    scores = score(problem.rows[told, block])[:, named]
    labels = (np.cumsum(named) - 1)[problem.labels[told]]
    right = np.sum(scores.argmax(axis=1) == labels)
    accuracy = (right + _HALF_SAY * accuracy) / (len(labels) + _HALF_SAY)
    return evidence.name_factor(scores, labels, centre), accuracy


def _terms(
    problem: _Problem, hidden: Mask, weights: TermWeights, iterations: int
) -> tuple[Terms, Any]:
    """The terms without the `hidden` labels, and the pool's memberships that they came from."""
    moments, graph, worth = problem.moments, problem.graph, problem.settings.pool_weight
    if hidden.any():
        rows, labels = problem.rows[hidden], problem.labels[hidden]
        gone = Moments.of(rows, labels, len(moments.counts), problem.blocks)
        moments = jax.tree.map(np.subtract, moments, gone)
        moments = moments._replace(sums=moments.sums * (moments.counts > 0)[:, None])
    moments, members = jax.device_put(moments), None
    node_labels = np.full(len(graph.rows), -1)
    kept = np.where(hidden, -1, problem.labels)[problem.anchors]
    node_labels[len(problem.pool) :][: len(kept)] = kept
    terms = _terms_with(problem, moments, None)
    for _ in range(iterations):
        step = compiled(_guess, "scoring")
        members, pool = step(graph, terms, weights, node_labels, problem.pool_squares)
        terms = _terms_with(problem, moments, pool)
    return jax.device_get(terms), members


def _terms_with(problem: _Problem, labelled: Moments, pool: Moments | None) -> Terms:
    # Zeros for no pool, so that one compiled program serves.
    pool = jax.tree.map(lambda a: np.zeros(a.shape, "f"), labelled) if pool is None else pool
    solve = compiled(terms_of, "scoring")
    return solve(problem.prior, problem.names, labelled, pool, problem.settings.pool_weight)


def _guess(
    graph: Graph, terms: Terms, weights: Array, node_labels: Array, squares: tuple[Array, ...]
) -> tuple[Array, Moments]:
    # The pool's own shares are estimated in `memberships`.
    head = terms._replace(log_shares=jnp.zeros_like(terms.log_shares)).head(weights)
    members = memberships(graph, head, node_labels)
    return members, pool_moments(graph, members, squares)


def _weigh(
    problem: _Problem,
    folds: list[Fold],
    prior: tuple[TermWeights, TermWeights],
    weights: TermWeights,
    iterations: int,
) -> tuple[TermWeights, list[Terms]]:
    """The weights that held-out labels make likeliest, and each fold's terms."""
    terms = [_terms(problem, fold.hidden, weights, iterations)[0] for fold in folds]
    values, say = [], []
    for fold, of_fold in zip(folds, terms, strict=True):
        some = spaced(len(fold.judged), _MOST_ROWS_FOR_WEIGHTS)
        rows, labels = problem.rows[fold.judged[some]], problem.labels[fold.judged[some]]
        values.append(evidence.candidates(of_fold.values(rows), labels, weights))
        say.append(fold.weights[some] * len(fold.judged) / len(some))
    if not folds:
        return prior[0], terms
    return evidence.likeliest_weights(np.concatenate(values), np.concatenate(say), *prior), terms


def _calibrate(
    problem: _Problem,
    first: TermWeights,
    weights: TermWeights,
    members: Any,
    logits: Matrix,
    labels: Places,
    say: np.ndarray,
) -> tuple[float, dict[str, float]]:
    """The factor on the logits, and the accuracy to expect."""
    pool, graph, factor, typical = problem.pool, problem.graph, 1.0, logits
    if len(pool) >= FOLDS:
        start = _terms_with(problem, problem.moments, None)
        before = jax.device_get(start).head(first)(np.asarray(graph.rows))
        estimate = agreement(graph, before, np.arange(len(pool)))
        # Later samples are as pool rows would be that had no part in the means.
        left_out, terms = np.arange(0, len(pool), FOLDS), start
        if members is not None:
            kept = np.array(members)
            kept[left_out] = 0
            squares = squares_of(np.delete(pool, left_out, axis=0), problem.blocks)
            moments = Moments(kept.sum(axis=0), kept.T @ np.asarray(graph.rows), squares)
            terms = _terms_with(problem, problem.moments, moments)
        typical = jax.device_get(terms).head(weights)(pool[left_out])
        factor = evidence.factor_for(typical, estimate) ** (len(pool) / (len(pool) + _HALF_SAY))
    if say.any():
        factor = evidence.final_factor(logits, labels, say, factor)
    tops = softmax(factor * typical, axis=1).max(axis=1)
    if typical is logits and say.any():
        tops = np.average(tops, weights=say)
    expected = float(np.mean(tops)) if len(typical) else 1 / logits.shape[1]
    checked = min(say.sum() ** 2 / (say @ say or 1), problem.is_real.sum())
    low, high = evidence.interval(expected, checked) if len(typical) else (0.0, 1.0)
    return factor, {"expected": expected, "low": low, "high": high, "labels": round(checked)}


def _novelty(
    problem: _Problem,
    both: Matrix,
    centre: np.ndarray,
    classes: Classes,
    folds: list[Fold],
    name_weight: float,
) -> tuple[Weights, np.ndarray]:
    has_name = classes.has_name & ~classes.is_other
    names = unit_rows(classes.names[has_name]) if has_name.any() else 0 * centre[None]
    batches = np.array_split(both, len(both) * len(names) // _MOST_CELLS + 1)
    nearness = np.concatenate([(rows @ names.T + names @ centre).max(axis=1) for rows in batches])
    turns = content_ranks(both) % FOLDS
    hidden = [turns == fold for fold in range(FOLDS)]
    # With no pool, only a left-out class shows how novel the classes with no label will look.
    if not len(problem.pool) and not problem.moments.counts.all():
        hidden += [fold.hidden for fold in folds if fold.hides_classes]
    whitening, factor, values = fit_novelty(both, both.T @ both, hidden, nearness, name_weight)
    names = np.float32(factor) * names
    found = {"whitening": whitening, "names": names, "bias": names @ centre}
    return found, [np.concatenate([np.zeros(0), *part]) for part in (values[:FOLDS], values[FOLDS:])]
