"""The tables that explain what an einsum costs."""

import math
from collections.abc import Iterable, Sequence

from shapetools._einsum.explanation import Explanation, Term, element_count, path_steps

Row = Sequence[str]


def _subscripts(explanation: Explanation, inputs: Iterable[Term], output: Term) -> str:
    letters = explanation["letters"]

    def spell(term: Term) -> str:
        # A label past the letters is one that the planner added, to number partial sums.
        return "".join(letters[label] if label < len(letters) else "#" for label in term)

    return f"{','.join(map(spell, inputs))}->{spell(output)}"


def _operations(explanation: Explanation, inputs: Sequence[Term], output: Term) -> int:
    """Multiplications, and additions if anything is summed."""
    labels = {label for term in inputs for label in term}
    return element_count(explanation, labels) * (len(inputs) - 1 + (not labels <= set(output)))


def _count(number: int) -> str:
    # A float cannot hold the naive cost of a large network.
    return f"{number:,}" if number < 10**15 else f"about 1e{round(math.log10(number))}"


def _aligned(rows: Sequence[Row], numeric: range) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if at in numeric else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def _plan_rows(explanation: Explanation) -> list[Row]:
    rows: list[Row] = [("step", "kernel", "in chunks of", "operations", "elements")]
    total = largest = 0
    for number, ((output, *inputs), kernel, swept) in enumerate(explanation["steps"], 1):
        operations, size = _operations(explanation, inputs, output), element_count(explanation, output)
        total += operations
        largest = max(largest, size if number < len(explanation["steps"]) else 0)
        chunks = explanation["letters"][swept] if swept >= 0 else ""
        subscripts = _subscripts(explanation, inputs, output)
        rows.append((subscripts, kernel, chunks, _count(operations), _count(size)))
    rows.append(("total", "", "", _count(total), ""))
    rows.append(("largest intermediate", "", "", "", _count(largest)))
    return rows


def _title(explanation: Explanation) -> str:
    subscripts = _subscripts(explanation, explanation["terms"], explanation["output"])
    return f"{subscripts} in {explanation['dtype']}"


def plan_text(explanation: Explanation) -> str:
    return f"{_title(explanation)}\n{_aligned(_plan_rows(explanation), range(3, 5))}"


def plan_html(explanation: Explanation) -> str:
    from html import escape  # slow to import, and only notebooks need it

    def line(row: Row, tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"

    header, *rows = _plan_rows(explanation)
    body = "".join(line(row, "td") for row in rows)
    return f"<table><caption>{escape(_title(explanation))}</caption>{line(header, 'th')}{body}</table>"


def path_text(explanation: Explanation) -> str:
    """The report that `einsum_path` returns. As in NumPy's, it ends with the last step's subscripts."""
    terms, output = explanation["terms"], explanation["output"]
    steps = [(inputs, result) for _, inputs, result in path_steps(explanation)]
    costs = [_operations(explanation, *step) for step in steps]
    largest = max(element_count(explanation, result) for _, result in steps)
    summary = [
        ("Complete contraction:", _subscripts(explanation, terms, output)),
        ("Naive FLOP count:", _count(_operations(explanation, terms, output))),
        ("Optimized FLOP count:", _count(sum(costs))),
        ("Largest intermediate:", f"{_count(largest)} elements"),
    ]
    table = [(_count(cost), _subscripts(explanation, *step)) for cost, step in zip(costs, steps, strict=True)]
    return f"{_aligned(summary, range(1))}\n\n{_aligned([('operations', 'step'), *table], range(1))}"
