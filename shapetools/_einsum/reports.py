"""The tables that explain what an einsum costs."""

import math
from collections.abc import Callable, Iterable, Sequence

from shapetools._einsum.explanation import (
    Explanation,
    Term,
    count_flops,
    count_operations,
    count_slices,
    element_count,
    path_steps,
)

Row = Sequence[str]

_WIDEST_COLUMN = 100  # a longer cell sticks out, or one long step would widen every row


def _speller(explanation: Explanation) -> Callable[[Term], str]:
    letters = explanation["letters"]
    gap = " " if any(len(letter) != 1 or letter.isdigit() for letter in letters) else ""
    # A label past the letters is one that the planner added, to number partial sums.
    return lambda term: gap.join(letters[label] if label < len(letters) else "#" for label in term)


def _subscripts(spell: Callable[[Term], str], inputs: Iterable[Term], output: Term) -> str:
    return f"{','.join(map(spell, inputs))}->{spell(output)}"


def _count(number: int) -> str:
    # A float cannot hold the naive cost of a large network.
    return f"{number:,}" if number < 10**15 else f"about 1e{round(math.log10(number))}"


def _aligned(rows: Sequence[Row], numeric: range) -> str:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if at in numeric else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def _plan_rows(explanation: Explanation) -> list[Row]:
    rows: list[Row] = [("step", "kernel", "runs in", "operations", "elements")]
    spell, sizes = _speller(explanation), []
    for slices, branches, steps in explanation["loops"]:
        sliced = f"slices of {spell(tuple(label for label, _ in slices))}" if slices else ""
        sliced = f"{branches} branches" if branches > 1 else sliced
        for (output, *inputs), kernel, repeats in steps:
            operations = count_operations(explanation, inputs, output) * repeats
            sizes.append(element_count(explanation, output))
            rows.append(
                (_subscripts(spell, inputs, output), kernel, sliced, _count(operations), _count(sizes[-1]))
            )
    rows.append(("total", "", "", _count(count_flops(explanation)), ""))
    rows.append(("largest intermediate", "", "", "", _count(max(sizes[:-1], default=0))))
    return rows


def _duration(seconds: float) -> str:
    units = [("µs", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600), ("days", 86400)]
    name, size = next((unit for unit in reversed(units) if seconds >= unit[1]), units[0])
    return f"{float(f'{seconds / size:.2g}'):g} {name}"


def _title(explanation: Explanation) -> str:
    subscripts = _subscripts(_speller(explanation), explanation["terms"], explanation["output"])
    return f"{subscripts} in {explanation['dtype']}"


def _summary(explanation: Explanation) -> str:
    summary = f"{count_slices(explanation):,} slice(s), {explanation['peak_bytes']:,} bytes of working memory"
    seconds = explanation["seconds"]
    return summary if seconds is None else f"{summary}, predicted time {_duration(seconds)}"


def plan_text(explanation: Explanation) -> str:
    return f"{_title(explanation)}\n{_aligned(_plan_rows(explanation), range(3, 5))}\n{_summary(explanation)}"


def plan_html(explanation: Explanation) -> str:
    from html import escape  # slow to import, and only notebooks need it

    def line(row: Row, tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"

    header, *rows = _plan_rows(explanation)
    caption = escape(f"{_title(explanation)}: {_summary(explanation)}")
    body = "".join(line(row, "td") for row in rows)
    return f"<table><caption>{caption}</caption>{line(header, 'th')}{body}</table>"


def path_text(explanation: Explanation) -> str:
    """The report that `einsum_path` returns. As in NumPy's, it ends with the last step's subscripts."""
    terms, output, spell = explanation["terms"], explanation["output"], _speller(explanation)
    steps = [(inputs, result) for _, inputs, result in path_steps(explanation)]
    costs = [count_operations(explanation, *step) for step in steps]
    largest = max(element_count(explanation, result) for _, result in steps)
    summary = [
        ("Complete contraction:", _subscripts(spell, terms, output)),
        ("Naive FLOP count:", _count(count_operations(explanation, terms, output))),
        ("Optimized FLOP count:", _count(sum(costs))),
        ("Largest intermediate:", f"{_count(largest)} elements"),
    ]
    table = [(_count(cost), _subscripts(spell, *step)) for cost, step in zip(costs, steps, strict=True)]
    return f"{_aligned(summary, range(1))}\n\n{_aligned([('operations', 'step'), *table], range(1))}"
