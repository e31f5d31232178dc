"""Einsum subscripts: from text or sublists to numbered labels, and from shapes to their extents.

Sublists are first rewritten as text, so there is one parser and one kind of cache key. `names` then maps
each letter back to the caller's integer, for messages; it is None for subscripts that came as text.
"""

from cpython.number cimport PyNumber_Index
from libc.stdint cimport int64_t
from libc.string cimport memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._shape.small cimport as_tuple, find, push, st_shape, values

from shapetools._errors import ShapeError

cdef str NUMPY_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

cdef enum:
    FIRST_SPARE_LETTER = 0x20000  # CJK extension B: 42,720 consecutive letters
    # Tokens other than labels, which are their own numbers.
    ELLIPSIS = -1
    COMMA = -2
    ARROW = -3


cpdef tuple split_arguments(tuple arguments):
    """(text, operands, names) from the positional arguments of an einsum, in either calling form."""
    if not arguments:
        raise ShapeError("einsum needs subscripts and at least one operand")
    first = arguments[0]
    if isinstance(first, str):
        return str.__str__(first), arguments[1:], None
    if isinstance(first, bytes):
        return first.decode("latin-1"), arguments[1:], None
    cdef Py_ssize_t count = len(arguments) // 2
    if count == 0:
        raise ShapeError("einsum needs subscripts, or a list of labels after each operand")
    _check_operand_count(count)
    sublists = [_read_sublist(sublist) for sublist in arguments[1::2]]
    if len(arguments) % 2:
        sublists.append(_read_sublist(arguments[2 * count]))
    letters = _letters_for({label for sublist in sublists for label in sublist if label is not Ellipsis})
    names = {letter: label for label, letter in letters.items()}
    letters[Ellipsis] = "..."
    terms = ["".join([letters[label] for label in sublist]) for sublist in sublists]
    return "->".join([",".join(terms[:count]), *terms[count:]]), arguments[:2 * count:2], names


cdef list _read_sublist(sublist):
    cdef list labels = []
    try:
        for label in sublist:
            labels.append(label if label is Ellipsis else PyNumber_Index(label))
            if len(labels) > MAX_LABELS:
                raise ShapeError(f"a sublist has more than the limit of {MAX_LABELS} labels")
    except TypeError:
        raise TypeError(
            "einsum takes a string of subscripts first, or after each operand a list of integers and "
            f"Ellipsis; got {sublist!r:.60}"
        ) from None
    return labels


cdef dict _letters_for(set labels):
    """Letters that sort as the integers do, since an implicit output is sorted."""
    _check_label_count(len(labels))
    if not labels or (min(labels) >= 0 and max(labels) < len(NUMPY_LETTERS)):
        return {label: NUMPY_LETTERS[label] for label in labels}
    return {label: chr(FIRST_SPARE_LETTER + at) for at, label in enumerate(sorted(labels))}


cdef int _check_operand_count(Py_ssize_t count) except -1:
    if count > MAX_OPERANDS:
        raise ShapeError(f"{count} operands are more than the limit of {MAX_OPERANDS}")
    return 0


cdef int _check_label_count(Py_ssize_t count) except -1:
    if count > MAX_LABELS:
        raise ShapeError(f"the subscripts have more than the limit of {MAX_LABELS} labels")
    return 0


cdef object _syntax_error(str text, Py_ssize_t at, str cause):
    return ShapeError(f"{cause} at position {at} of subscripts {text!r:.200}")


cdef inline bint _is_blank(Py_UCS4 character) noexcept:
    return character.isspace() or character == "\ufeff" or character == "\u200b"


cdef Py_ssize_t _expect(str text, Py_ssize_t at, Py_UCS4 wanted, str cause) except -1:
    """The position after the next character that is not blank, which must be `wanted`."""
    cdef Py_ssize_t start = at - 1
    while at < len(text) and _is_blank(text[at]):
        at += 1
    if at == len(text) or text[at] != wanted:
        raise _syntax_error(text, start, cause)
    return at + 1


cdef int _tokenise(str text, st_shape *tokens, st_shape *letters) except -1:
    """Labels are numbered in order of first appearance."""
    cdef int ascii_labels[128]
    cdef dict other_labels = None
    cdef Py_ssize_t at = 0
    cdef Py_UCS4 character
    cdef int label
    memset(ascii_labels, -1, sizeof(ascii_labels))
    while at < len(text):
        character = text[at]
        at += 1
        if "a" <= character <= "z" or "A" <= character <= "Z":
            if ascii_labels[<int>character] < 0:
                ascii_labels[<int>character] = letters.ndim
                push(letters, <int>character)
            push(tokens, ascii_labels[<int>character])
        elif character == ",":
            push(tokens, COMMA)
        elif character == "-" or character == "→":
            if character == "-":
                at = _expect(text, at, ">", "'-' is not part of '->'")
            push(tokens, ARROW)
        elif character == "." or character == "…":
            if character == ".":
                for _ in range(2):
                    at = _expect(text, at, ".", "'.' is not part of an ellipsis ('...')")
            push(tokens, ELLIPSIS)
        elif character.isalpha():
            if other_labels is None:
                other_labels = {}
            label = other_labels.setdefault(character, letters.ndim)
            if label == letters.ndim:
                push(letters, <int>character)
            push(tokens, label)
        elif not _is_blank(character):
            raise _syntax_error(text, at - 1, f"{character!r} is not a letter, so cannot be a label,")
    return _check_label_count(letters.ndim)


cdef int parse(Arena arena, Equation *equation, str text, const st_shape *shapes, int count,
               dict names) except -1:
    """Read `text` for `count` operands. Of their shapes, only the ranks are used."""
    cdef st_shape tokens
    cdef int at, operand, start = 0, term_count = 1, arrow = -1
    if len(text) > MAX_TEXT_LENGTH:
        raise ShapeError(f"subscripts of {len(text)} characters are past the limit of {MAX_TEXT_LENGTH}")
    _check_operand_count(count)
    cdef int highest_rank = 0
    for operand in range(count):
        highest_rank = max(highest_rank, shapes[operand].ndim)
    new_list(arena, &tokens, len(text))
    new_list(arena, &equation.letters, len(text) + highest_rank)
    _tokenise(text, &tokens, &equation.letters)

    cdef const int64_t *token = values(&tokens)
    for at in range(tokens.ndim):
        if arrow >= 0 and (token[at] == ARROW or token[at] == COMMA):
            raise ShapeError(f"subscripts {text!r:.200} have more than one output")
        if token[at] == ARROW:
            arrow = at
        term_count += token[at] == COMMA
    if term_count != count:
        raise ShapeError(f"subscripts {text!r:.200} are for {term_count} operand(s), but {count} were given")

    cdef int named_count = equation.letters.ndim, inputs_end = arrow if arrow >= 0 else tokens.ndim
    equation.operand_count = count
    equation.terms = <st_shape *>allocate(arena, count * sizeof(st_shape))
    operand = 0
    for at in range(inputs_end + 1):
        if at == inputs_end or token[at] == COMMA:
            _expand_term(arena, equation, operand, token + start, at - start, shapes[operand].ndim,
                         named_count)
            operand += 1
            start = at + 1
    equation.label_count = equation.letters.ndim

    cdef int *uses = <int *>allocate(arena, named_count * sizeof(int))
    memset(uses, 0, named_count * sizeof(int))
    for at in range(inputs_end):
        if token[at] >= 0:
            uses[token[at]] += 1
    if arrow < 0:
        return _imply_output(arena, equation, uses, named_count)
    return _read_output(arena, equation, token + start, tokens.ndim - start, uses, named_count, names)


cdef int _count_ellipses(const int64_t *token, int length) noexcept:
    cdef int at, count = 0
    for at in range(length):
        count += token[at] == ELLIPSIS
    return count


cdef void _push_ellipsis(st_shape *term, int width, int named_count) noexcept:
    """Ellipses align from the right, so their axes are numbered from the right."""
    cdef int axis
    for axis in range(width - 1, -1, -1):
        push(term, named_count + axis)


cdef int _expand_term(Arena arena, Equation *equation, int operand, const int64_t *token, int length,
                      int rank, int named_count) except -1:
    cdef int at, ellipses = _count_ellipses(token, length), width = rank - (length - ellipses)
    if ellipses > 1:
        raise ShapeError(f"operand {operand} has more than one ellipsis")
    if width < 0 or (width > 0 and not ellipses):
        raise ShapeError(f"operand {operand} has {rank} axes, but {length - ellipses} labels")
    while equation.letters.ndim < named_count + width:
        push(&equation.letters, named_count - equation.letters.ndim - 1)
    cdef st_shape *term = &equation.terms[operand]
    new_list(arena, term, rank)
    for at in range(length):
        if token[at] == ELLIPSIS:
            _push_ellipsis(term, width, named_count)
        else:
            push(term, token[at])
    return 0


cdef int _imply_output(Arena arena, Equation *equation, const int *uses, int named_count) except -1:
    """The ellipsis, then the labels that occur once, by code point."""
    cdef int label, width = equation.label_count - named_count
    cdef const int64_t *letter = values(&equation.letters)
    new_list(arena, &equation.output, equation.label_count)
    _push_ellipsis(&equation.output, width, named_count)
    for _, label in sorted([(letter[label], label) for label in range(named_count) if uses[label] == 1]):
        push(&equation.output, label)
    return 0


cdef int _read_output(Arena arena, Equation *equation, const int64_t *token, int length, int *uses,
                      int named_count, dict names) except -1:
    cdef int at, width = equation.label_count - named_count
    if _count_ellipses(token, length) > 1:
        raise ShapeError("the output has more than one ellipsis")
    new_list(arena, &equation.output, length + width)
    for at in range(length):
        if token[at] == ELLIPSIS:
            _push_ellipsis(&equation.output, width, named_count)
            continue
        if uses[token[at]] <= 0:
            fault = "is in no operand" if uses[token[at]] == 0 else "is there more than once"
            raise ShapeError(f"the output's {describe_label(equation, token[at], names)} {fault}")
        uses[token[at]] = -1
        push(&equation.output, token[at])
    return 0


cdef int resolve_extents(Arena arena, Equation *equation, const st_shape *shapes, dict names) except -1:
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
                    f"operand {operand} has no diagonal for {describe_label(equation, label, names)}: "
                    f"its extents are {values(&shapes[operand])[first]} and {extent}"
                )
            if known[label] == 1:
                known[label] = extent
            elif extent != 1 and extent != known[label]:
                raise ShapeError(
                    f"{describe_label(equation, label, names)} has extent {extent} in operand {operand}, "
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


cdef str describe_label(const Equation *equation, int64_t label, dict names):
    cdef int64_t letter = values(&equation.letters)[label]
    if letter < 0:
        return f"axis {letter} of the ellipsis"
    return f"label {chr(letter) if names is None else names[chr(letter)]!r}"


cdef str spell(const Equation *equation, const st_shape *labels):
    """A term as text. The ellipsis's axes borrow letters that the subscripts leave free."""
    cdef int at
    cdef const int64_t *letter = values(&equation.letters)
    codes = [letter[values(labels)[at]] for at in range(labels.ndim)]
    if min(codes, default=0) >= 0:
        return "".join(map(chr, codes))
    taken = {chr(letter[at]) for at in range(equation.label_count) if letter[at] >= 0}
    free = [spare for spare in reversed(NUMPY_LETTERS) if spare not in taken]
    free += [chr(FIRST_SPARE_LETTER + MAX_LABELS + at) for at in range(MAX_RANK)]
    return "".join([chr(code) if code >= 0 else free[-code - 1] for code in codes])


def expand_subscripts(str text, ranks, dict names=None):
    """(terms, output, descriptions): the label numbers of each axis, and what messages call each label."""
    cdef Arena arena = Arena()
    cdef Equation equation
    cdef int at, count = len(ranks)
    cdef st_shape *shapes = <st_shape *>allocate(arena, count * sizeof(st_shape))
    for at in range(count):
        shapes[at].ndim = ranks[at]
    parse(arena, &equation, text, shapes, count, names)
    return (
        tuple([as_tuple(&equation.terms[at]) for at in range(count)]),
        as_tuple(&equation.output),
        tuple([describe_label(&equation, at, names) for at in range(equation.label_count)]),
    )
