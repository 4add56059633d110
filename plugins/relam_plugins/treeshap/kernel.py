"""Path-dependent TreeSHAP by quadrature, with one row in each vector lane.

Reveal each feature independently with probability t. A Shapley value is the integral over t of
the expected gain from revealing its feature (Owen's formula). On a tree that is a polynomial of
degree below D, the most distinct features on a path, so ceil(D/2) Gauss-Legendre points give it
exactly (Quadrature-TreeSHAP, arXiv 2605.04497).

Take a split that sends the share r of its cover left. The edges above it that test the same
feature have shares whose product is c; put f = (1 - t) c + t. A row's `lean` e is 0 if it fails
one of those edges, else 1 - r if it goes left and -r if it goes right. Then

    m = r + e t / f                        the chance of going left, once at the split
    P_left = P m,  P_right = P - P_left    the chance of reaching a node, from the root down
    G = G_right + m (G_left - G_right)     the expected output below a node, from the leaves up
    W = e P (G_left - G_right) c / f^2     the split's part of its feature's integrand

For interactions, each other feature tested above the split gains W (s / f - 1) / (1 - t) as a
pair with this one. There f is the other feature's, and s is 1 if the row passes all its edges.

A row enters only through e and s, so all rows take the same walk and no branch depends on them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numba

from relam.core.arrays import Array, Floats, Integers
from relam_plugins.treeshap.lanes import (
    Lanes,
    accumulate,
    keep_at_most,
    keep_at_most_or_nan,
    load,
    splat,
    store,
)

F = TypeVar("F", bound=Callable[..., Any])


class Constants(NamedTuple):
    """Factors of shape (point, split), for the feature of the edge into each split.

    Attributes:
        pull: t / f.
        gain: c / f^2, times the point's quadrature weight.
        inverse: 1 / f.
        hidden: 1 / (1 - t), of shape (point,).
    """

    pull: Floats
    gain: Floats
    inverse: Floats
    hidden: Floats


class Workspace(NamedTuple):
    """What the walk remembers of its path. Float arrays end in a dimension of lanes.

    Attributes:
        chance: By slot and point: P until the split is closed, then G.
        passes: By slot: s for the feature of the edge into the split.
        lean: By slot: e.
        parts: By point: W / (1 - t) of the split being closed.
        path_features: The distinct features on the path, in the order first tested.
        latest: By feature: the split that the path entered when it last tested that feature.
    """

    chance: Floats
    passes: Floats
    lean: Floats
    parts: Floats
    path_features: Integers
    latest: Integers


def _compiled(**options: bool) -> Callable[[F], F]:
    # Nothing here allocates, and counting references to array views would cost more than the sums.
    return cast(Callable[[F], F], numba.njit(_nrt=False, no_cfunc_wrapper=True, **options))


_inlined = _compiled(forceinline=True, no_cpython_wrapper=True)


@_compiled(cache=True, nogil=True)
def add_grove(
    splits: Array,
    constants: Constants,
    work: Workspace,
    rows: Floats,
    values: Floats,
    pairs: Floats | None,
) -> None:
    """Add a grove's SHAP values to `values`, and its pair sums to `pairs` unless that is None.

    `rows` and `values` have shape (block, feature, lane), `pairs` (block, pair, lane).
    """
    for block in range(len(rows)):
        for index in range(len(splits)):
            split = splits[index]
            if split.slot == 0:
                _start_tree(work)
            if pairs is not None:
                _note_feature(splits, index, work)
            inside = load(work.passes[splits[split.previous].slot])
            if split.missing_left:
                left = keep_at_most_or_nan(inside, rows[block, split.feature], split.threshold)
            else:
                left = keep_at_most(inside, rows[block, split.feature], split.threshold)
            lean = left - split.left_share * inside
            if not (split.left_is_leaf and split.right_is_leaf):
                _open(split, constants, work, lean, left, inside - left)
                continue
            while True:
                integral = _close(split, constants, work, lean, pairs)
                accumulate(values[block, split.feature], lean * integral)
                if pairs is not None:
                    _add_pairs(splits, split, constants, work, pairs[block])
                if not split.completes_parent:
                    break
                split = splits[split.parent]
                lean = load(work.lean[split.slot])


@_inlined
def _start_tree(work: Workspace) -> None:
    """Every row reaches the root, and has failed no edge on the way."""
    store(work.passes[0], splat(1))
    for point in range(len(work.parts)):
        store(work.chance[0, point], splat(1))


@_inlined
def _open(
    split: Any, constants: Constants, work: Workspace, lean: Lanes, left: Lanes, right: Lanes
) -> None:
    """Hand P and s down to the children."""
    slot, left_slot, previous, share = split.slot, split.left_slot, split.previous, split.left_share
    store(work.lean[slot], lean)
    store(work.passes[left_slot], left)
    store(work.passes[left_slot + 1], right)
    for point in range(len(constants.hidden)):
        reach = load(work.chance[slot, point])
        reach_left = reach * (share + constants.pull[point, previous] * lean)
        store(work.chance[left_slot, point], reach_left)
        store(work.chance[left_slot + 1, point], reach - reach_left)


@_inlined
def _close(
    split: Any, constants: Constants, work: Workspace, lean: Lanes, pairs: Floats | None
) -> Lanes:
    """Replace the split's P by its G, and return the integral of W / e."""
    slot, left_slot, previous, share = split.slot, split.left_slot, split.previous, split.left_share
    left_is_leaf, left_value = split.left_is_leaf, split.left_value
    right_is_leaf, right_value = split.right_is_leaf, split.right_value
    integral = splat(0)
    for point in range(len(constants.hidden)):
        left = splat(left_value) if left_is_leaf else load(work.chance[left_slot, point])
        right = splat(right_value) if right_is_leaf else load(work.chance[left_slot + 1, point])
        contrast = left - right
        part = load(work.chance[slot, point]) * contrast * constants.gain[point, previous]
        integral += part
        goes_left = share + constants.pull[point, previous] * lean
        store(work.chance[slot, point], right + goes_left * contrast)
        if pairs is not None:
            store(work.parts[point], part * lean * constants.hidden[point])
    return integral


@_inlined
def _note_feature(splits: Array, index: int, work: Workspace) -> None:
    """Bring the record of the path's features up to date on entering a split."""
    split = splits[index]
    work.latest[splits[split.parent].feature] = index
    if splits[split.previous].slot == 0:
        work.path_features[split.distinct - 1] = split.feature


@_inlined
def _add_pairs(
    splits: Array, split: Any, constants: Constants, work: Workspace, pairs: Floats
) -> None:
    """Credit the split just closed to the pairs of its feature with the others on the path."""
    feature = split.feature
    work.latest[feature] = split.previous
    common = splat(0)
    for point in range(len(constants.hidden)):
        common += load(work.parts[point])
    for position in range(split.distinct):
        other = work.path_features[position]
        if other == feature:
            continue
        edge = work.latest[other]
        if_passed = splat(0)
        for point in range(len(constants.hidden)):
            if_passed += load(work.parts[point]) * constants.inverse[point, edge]
        high, low = max(feature, other), min(feature, other)
        pair = high * (high - 1) // 2 + low  # the order of `np.tril_indices(n, -1)`
        accumulate(pairs[pair], load(work.passes[splits[edge].slot]) * if_passed - common)
