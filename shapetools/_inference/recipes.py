"""From an einops pattern, and the ranks of its operands, to the steps of `contract`.

Each axis of the pattern is a group of labels. A word is its own label. A literal extent and each axis of an
ellipsis get labels that no word can be. Only the labels that a split needs, or that have a given size, are
matched against the shapes. The others are left to the einsum, where an extent of 1 broadcasts.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, count
from math import prod
from types import EllipsisType
from typing import NamedTuple

from shapetools._errors import ShapeError
from shapetools._inference.expression_text import clean
from shapetools._inference.shape_text import Broadcastable, Group, Item, Variadic, read_groups
from shapetools._inference.size import Size

Term = list[Group | EllipsisType]
Labels = tuple[str, ...]

FIRST_LETTER = 0x4E00  # of a long run of letters


class Recipe(NamedTuple):
    literals: dict[str, int]
    patterns: tuple[tuple[int | Size | None, ...], ...] | None  # what must be matched, if anything must
    full_patterns: tuple[tuple[Item, ...], ...]  # with every label, for explaining a mismatch
    splits: tuple[tuple[int | str, ...] | None, ...]  # per operand, each axis's old position or its label
    subscripts: str | None  # None for a pure rearrangement
    permutation: tuple[int, ...] | None  # of a pure rearrangement, unless it changes nothing
    # The rest is for an output that is not simply the einsum's.
    output: tuple[Labels, ...]
    places: dict[str, list[tuple[int, int]]]  # the split operands' axes that have each output label
    new_labels: frozenset[str]
    is_regrouped: bool


def make_recipe(pattern: str, ranks: Sequence[int], given: Collection[str]) -> Recipe:
    """`given` has the names whose sizes are keywords."""
    *terms, output_term = _read_terms(pattern, len(ranks))
    widths = [_ellipsis_width(pattern, number, term, ranks[number]) for number, term in enumerate(terms)]
    if _count_ellipses(output_term) and not any(map(_count_ellipses, terms)):
        raise _refusal(pattern, "the output has '...', but no operand does")
    literals: dict[str, int] = {}
    inputs = [_label(term, width, literals) for term, width in zip(terms, widths, strict=True)]
    output = _label(output_term, max(widths), literals)
    flat_inputs, flat_output = [_flatten(groups) for groups in inputs], _flatten(output)
    present = set(chain(*flat_inputs))
    new_labels = frozenset(flat_output) - present
    if unused := [name for name in given if name not in present | new_labels]:
        raise _refusal(pattern, f"there is no axis {unused[0]!r}, whose size was given")
    if unsized := [label for label in flat_output if label in new_labels - {*given, *literals}]:
        raise _refusal(pattern, f"no operand has the axis {unsized[0]!r}; to repeat along it, give its size")
    matched = {
        *given,
        *literals,
        *(x for groups in inputs for group in groups if len(group) > 1 for x in group),
    }
    patterns = tuple(
        tuple(_extent(group, literals) if matched.issuperset(group) else None for group in groups)
        for groups in inputs
    )
    kept = tuple(label for label in flat_output if label not in new_labels)
    moves_only = len(ranks) == 1 and len(kept) == len(present) and sorted(kept) == sorted(flat_inputs[0])
    permutation = tuple(map(flat_inputs[0].index, kept)) if moves_only and kept != flat_inputs[0] else None
    places: dict[str, list[tuple[int, int]]] = {label: [] for label in flat_output}
    for operand, labels in enumerate(flat_inputs):
        for axis, label in enumerate(labels):
            places.get(label, []).append((operand, axis))
    return Recipe(
        literals,
        patterns if given or any(item is not None for item in chain(*patterns)) else None,
        tuple(_full_pattern(term, matched if len(ranks) > 1 else present) for term in terms),
        tuple(map(_split, inputs)),
        None if moves_only else _subscripts(flat_inputs, kept),
        permutation,
        output,
        places,
        new_labels,
        bool(new_labels) or any(len(group) != 1 for group in output),
    )


def _refusal(pattern: str, cause: str) -> ShapeError:
    return ShapeError(f"contract: in {pattern!r:.200}, {cause}")


def _read_terms(pattern: str, operand_count: int) -> list[Term]:
    """The operands' terms, then the output's."""
    text = clean(pattern)
    marks = list(re.finditer(",|->|→", text))
    if [mark[0] != "," for mark in marks] != [False] * (len(marks) - 1) + [True]:
        raise _refusal(pattern, "there must be one '->', with one term after it")
    if len(marks) != operand_count:
        raise _refusal(
            pattern, f"there are terms for {len(marks)} operand(s), but {operand_count} were given"
        )
    starts, ends = [0, *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), len(text)]
    try:
        terms = [read_groups(text, start, end) for start, end in zip(starts, ends, strict=True)]
    except ShapeError as error:
        raise ShapeError(f"contract: {error}") from None
    if any(_count_ellipses(term) > 1 for term in terms):
        raise _refusal(pattern, "a term has more than one '...'")
    if any(group is not ... and "_" in group for group in chain(*terms)):
        raise _refusal(pattern, "'_' is not a label; name the axis, and leave it out of the output to sum it")
    return terms


def _count_ellipses(term: Term) -> int:
    return sum(1 if group is ... else group.count(...) for group in term)


def _ellipsis_width(pattern: str, number: int, term: Term, rank: int) -> int:
    is_open = ... in term
    if _count_ellipses(term) > is_open:
        raise _refusal(pattern, f"operand {number} has '...' in a group, which only the output may")
    needed = len(term) - is_open
    if rank < needed or (rank > needed and not is_open):
        raise _refusal(
            pattern, f"operand {number} needs {'at least ' * is_open}{needed} axes, but has {rank}"
        )
    return rank - needed


def _label(term: Term, width: int, literals: dict[str, int]) -> tuple[Labels, ...]:
    """Ellipses align from the right. A literal 1 needs no label."""
    ellipsis = [f"...{axis}" for axis in range(-width, 0)]
    groups: list[Labels] = []
    for group in term:
        if group is ...:
            groups += [(label,) for label in ellipsis]
            continue
        labels: list[str] = []
        for member in group:
            if not isinstance(member, int):
                labels += ellipsis if member is ... else [sys.intern(member)]
            elif member != 1:
                labels.append(f"#{len(literals)}")
                literals[labels[-1]] = member
        groups.append(tuple(labels))
    return tuple(groups)


def _flatten(groups: Iterable[Labels]) -> Labels:
    return tuple(chain(*groups))


def _extent(group: Iterable[str | int], literals: dict[str, int]) -> int | Size:
    return prod(x if isinstance(x, int) else literals[x] if x in literals else Size.named(x) for x in group)


def _full_pattern(term: Term, strict: Collection[str]) -> tuple[Item, ...]:
    items: list[Item] = []
    for group in term:
        if group is ...:
            items.append(Variadic("...", broadcasts=True))
        else:
            extent = _extent([member for member in group if member is not ...], {})
            is_strict = all(member in strict for member in group if isinstance(member, str))
            items.append(extent if is_strict else Broadcastable(extent))
    return tuple(items)


def _split(groups: tuple[Labels, ...]) -> tuple[int | str, ...] | None:
    if all(len(group) == 1 for group in groups):
        return None
    return tuple(axis if len(group) == 1 else label for axis, group in enumerate(groups) for label in group)


def _subscripts(inputs: Sequence[Labels], output: Labels) -> str:
    letters = dict(zip(dict.fromkeys(chain(*inputs)), map(chr, count(FIRST_LETTER)), strict=False))
    terms = ["".join(letters[label] for label in labels) for labels in (*inputs, output)]
    return f"{','.join(terms[:-1])}->{terms[-1]}"
