"""Einsum subscripts: from text or sublists to numbered labels, and from shapes to their extents.

Both forms become tokens, so there is one parser. For sublists, `names` lists the caller's label for each
number, for messages; it is None for text.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._shape.small cimport as_tuple, find, push, st_shape, values

from shapetools._errors import ShapeError

include "tokens.pxi"


cdef int parse(Arena arena, Equation *equation, subscripts, const st_shape *shapes, int count,
               names) except -1:
    """Read the subscripts of `count` operands. Of their shapes, only the ranks are used."""
    cdef Tokens tokens
    _check_operand_count(count)
    if type(subscripts) is bytes:
        _take_tokens(arena, &tokens, &equation.keys, subscripts)
        return _read_tokens(arena, equation, tokens, shapes, count, subscripts, names)
    try:
        _tokenise(arena, &tokens, &equation.keys, subscripts, False)
        return _read_tokens(arena, equation, tokens, shapes, count, subscripts, names)
    except ShapeError as error:
        if subscripts.isascii():
            raise
        refusal = error
    # opt_einsum numbers its labels through all of Unicode, the arrow, the ellipsis and the blanks included.
    try:
        _tokenise(arena, &tokens, &equation.keys, subscripts, True)
        return _read_tokens(arena, equation, tokens, shapes, count, subscripts, names)
    except ShapeError:
        raise refusal from None


cdef int _read_tokens(Arena arena, Equation *equation, Tokens tokens, const st_shape *shapes, int count,
                      subscripts, names) except -1:
    cdef const int *token = tokens.values
    cdef int at, operand = 0, start = 0, term_count = 1, arrow = -1
    for at in range(tokens.count):
        if arrow >= 0 and (token[at] == ARROW or token[at] == COMMA):
            raise ShapeError(f"subscripts {subscripts!r:.200} have more than one output")
        if token[at] == ARROW:
            arrow = at
        term_count += token[at] == COMMA
    if term_count != count:
        raise ShapeError(
            f"subscripts {subscripts!r:.200} are for {term_count} operand(s), but {count} were given"
        )

    cdef int named_count = equation.keys.ndim, inputs_end = arrow if arrow >= 0 else tokens.count
    equation.operand_count, equation.repeats_output = count, False
    equation.terms = <st_shape *>allocate(arena, count * sizeof(st_shape))
    for at in range(inputs_end + 1):
        if at == inputs_end or token[at] == COMMA:
            _expand_term(arena, equation, operand, Tokens(token + start, at - start), shapes[operand].ndim,
                         named_count)
            operand += 1
            start = at + 1
    equation.label_count = equation.keys.ndim

    cdef int *uses = <int *>allocate(arena, named_count * sizeof(int))
    memset(uses, 0, named_count * sizeof(int))
    for at in range(inputs_end):
        if token[at] >= 0:
            uses[token[at]] += 1
    if arrow < 0:
        return _imply_output(arena, equation, uses, named_count)
    return _read_output(arena, equation, Tokens(token + start, tokens.count - start), uses, named_count,
                        names)


cdef int _count_ellipses(Tokens tokens) noexcept:
    cdef int token, count = 0
    for token in tokens.values[:tokens.count]:
        count += token == ELLIPSIS
    return count


cdef void _push_labels(st_shape *term, Tokens tokens, int width, int named_count) noexcept:
    """Ellipses align from the right, so their `width` axes are numbered from the right."""
    cdef int token, axis
    for token in tokens.values[:tokens.count]:
        if token != ELLIPSIS:
            push(term, token)
        for axis in range(width - 1 if token == ELLIPSIS else -1, -1, -1):
            push(term, named_count + axis)


cdef int _expand_term(Arena arena, Equation *equation, int operand, Tokens tokens, int rank,
                      int named_count) except -1:
    cdef int label, ellipses = _count_ellipses(tokens), width = rank - (tokens.count - ellipses)
    cdef st_shape old_keys = equation.keys
    if ellipses > 1:
        raise ShapeError(f"operand {operand} has more than one ellipsis")
    if width < 0 or (width > 0 and not ellipses):
        raise ShapeError(f"operand {operand} has {rank} axes, but {tokens.count - ellipses} labels")
    if old_keys.ndim < named_count + width:
        new_list(arena, &equation.keys, named_count + width)
        for label in range(named_count + width):
            push(&equation.keys, values(&old_keys)[label] if label < named_count else named_count - label - 1)
    new_list(arena, &equation.terms[operand], rank)
    _push_labels(&equation.terms[operand], tokens, width, named_count)
    return 0


cdef int _imply_output(Arena arena, Equation *equation, const int *uses, int named_count) except -1:
    """The ellipsis, then the labels that occur once, in sorted order."""
    cdef int label, ellipsis = ELLIPSIS
    cdef const int64_t *key = values(&equation.keys)
    new_list(arena, &equation.output, equation.label_count)
    _push_labels(&equation.output, Tokens(&ellipsis, 1), equation.label_count - named_count, named_count)
    cdef int first = equation.output.ndim
    cdef bint is_sorted = True
    for label in range(named_count):
        if uses[label] == 1:
            if equation.output.ndim > first:
                is_sorted &= key[values(&equation.output)[equation.output.ndim - 1]] < key[label]
            push(&equation.output, label)
    if not is_sorted:
        equation.output.ndim = first
        for _, label in sorted([(key[label], label) for label in range(named_count) if uses[label] == 1]):
            push(&equation.output, label)
    return 0


cdef int _read_output(Arena arena, Equation *equation, Tokens tokens, int *uses, int named_count,
                      names) except -1:
    cdef int token, width = equation.label_count - named_count
    if _count_ellipses(tokens) > 1:
        raise ShapeError("the output has more than one ellipsis")
    for token in tokens.values[:tokens.count]:
        if token != ELLIPSIS:
            if uses[token] == 0:
                raise ShapeError(f"the output's {_describe_label(equation, token, names)} is in no operand")
            equation.repeats_output |= uses[token] < 0
            uses[token] = -1
    new_list(arena, &equation.output, tokens.count + width)
    _push_labels(&equation.output, tokens, width, named_count)
    return 0


cdef int resolve_extents(Arena arena, Equation *equation, const st_shape *shapes, names) except -1:
    """Give each label its extent. An extent of 1 stretches across operands, but not along a diagonal."""
    cdef int operand, axis, first
    cdef int64_t label, extent
    new_list(arena, &equation.extents, equation.label_count)
    for _ in range(equation.label_count):
        push(&equation.extents, 1)
    cdef int64_t *known = values(&equation.extents)
    for operand in range(equation.operand_count):
        for axis in range(shapes[operand].ndim):
            label = values(&equation.terms[operand])[axis]
            extent = values(&shapes[operand])[axis]
            first = find(&equation.terms[operand], label)
            if values(&shapes[operand])[first] != extent:
                raise ShapeError(
                    f"operand {operand} has no diagonal for {_describe_label(equation, label, names)}: "
                    f"its extents are {values(&shapes[operand])[first]} and {extent}"
                )
            if known[label] == 1:
                known[label] = extent
            elif extent != 1 and extent != known[label]:
                raise ShapeError(
                    f"{_describe_label(equation, label, names)} has extent {extent} in operand {operand}, "
                    f"but {known[label]} in operand {_first_to_fix(equation, shapes, label)}"
                )
    return 0


cdef int _first_to_fix(const Equation *equation, const st_shape *shapes, int64_t label) noexcept:
    cdef int operand, axis
    for operand in range(equation.operand_count):
        axis = find(&equation.terms[operand], label)
        if axis >= 0 and values(&shapes[operand])[axis] != 1:
            break
    return operand


cdef str _describe_label(const Equation *equation, int64_t label, names):
    cdef int64_t key = values(&equation.keys)[label]
    if key < 0:
        return f"axis {key} of the ellipsis"
    return f"label {chr(key) if names is None else names[key]!r}"


cdef list spell_labels(const Equation *equation, names):
    """Each label as the caller wrote it. The ellipsis's axes borrow letters that are free."""
    keys = as_tuple(&equation.keys)
    if names is not None and all([type(name) is int and 0 <= name < len(NUMPY_LETTERS) for name in names]):
        names = [NUMPY_LETTERS[name] for name in names]  # as NumPy reports them
    spelled = [chr(key) if names is None else str(names[key]) for key in keys if key >= 0]
    taken = set(spelled)
    spare = [*reversed(NUMPY_LETTERS), *map(_letter, range(MAX_LABELS, MAX_LABELS + MAX_RANK))]
    return spelled + [letter for letter in spare if letter not in taken][:len(keys) - len(spelled)]


def expand_subscripts(subscripts, ranks, names=None):
    """(terms, output, descriptions): the label numbers of each axis, and what messages call each label."""
    cdef Arena arena = Arena()
    cdef Equation equation
    cdef int at, count = len(ranks)
    cdef st_shape *shapes = <st_shape *>allocate(arena, count * sizeof(st_shape))
    for at in range(count):
        shapes[at].ndim = ranks[at]
    parse(arena, &equation, subscripts, shapes, count, names)
    return (
        tuple([as_tuple(&equation.terms[at]) for at in range(count)]),
        as_tuple(&equation.output),
        tuple([_describe_label(&equation, at, names) for at in range(equation.label_count)]),
    )
