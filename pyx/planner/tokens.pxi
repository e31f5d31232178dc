# The two calling forms of einsum, as tokens.

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.number cimport PyIndex_Check, PyNumber_Index

cdef str NUMPY_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

cdef enum:
    FIRST_SYMBOL = 0xC0  # opt_einsum's labels past the ASCII letters start here
    FIRST_SPARE_LETTER = 0x20000  # nothing from here on is read as punctuation


cdef struct Tokens:
    const int *values
    int count


cdef int _check_operand_count(Py_ssize_t count) except -1:
    if count > MAX_OPERANDS:
        raise ShapeError(f"{count} operands are more than the limit of {MAX_OPERANDS}")
    return 0


cdef int _check_label_count(Py_ssize_t count) except -1:
    if count > MAX_LABELS:
        raise ShapeError(f"the subscripts have more than the limit of {MAX_LABELS} labels")
    return 0


# Sublists

cpdef tuple split_arguments(tuple arguments):
    """(subscripts, operands, names) from the positional arguments of an einsum, in either calling form."""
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
    cdef dict numbers = {}
    cdef list sublists = [_read_sublist(sublist, numbers) for sublist in arguments[1::2]]
    if len(arguments) % 2:
        sublists.append(_read_sublist(arguments[2 * count], numbers))
    cdef list names = _sorted_labels(numbers)
    if names is None and len(sublists) == count:
        raise ShapeError("these labels cannot be sorted, so the output must be given, as a last sublist")
    names = list(numbers) if names is None else names
    for number, label in enumerate(names):
        numbers[label] = number
    return _pack_tokens(sublists, count, numbers), arguments[:2 * count:2], names


cdef list _read_sublist(sublist, dict numbers):
    """Adds its labels to `numbers`. Only a list or a tuple holds other labels than integers, so that an
    operand in a sublist's place is noticed."""
    cdef list labels = []
    cdef bint takes_any = isinstance(sublist, (list, tuple))
    try:
        for label in sublist:
            if label is not Ellipsis:
                label = PyNumber_Index(label) if not takes_any or _is_integer(label) else label
                numbers[label] = None
            labels.append(label)
            _check_label_count(max(len(labels), len(numbers)))
    except TypeError:
        raise TypeError(
            "einsum takes a string of subscripts first, or after each operand a list of hashable labels and "
            f"Ellipsis; got {sublist!r:.60}"
        ) from None
    return labels


cdef inline bint _is_integer(label) except -1:
    """Whether it stands for an integer and cannot itself be a label, as an array of rank 0 does."""
    return type(label) is not int and PyIndex_Check(label) and type(label).__hash__ is None


cdef list _sorted_labels(dict labels):
    """None unless they have a total order. Sets, for one, sort without an error and have none."""
    try:
        ordered = sorted(labels)
        for at in range(1, len(ordered)):
            if not ordered[at - 1] < ordered[at]:
                return None
    except TypeError:
        return None
    return ordered


cdef bytes _pack_tokens(list sublists, Py_ssize_t operand_count, dict numbers):
    cdef Py_ssize_t at, count = len(sublists) - 1
    for sublist in sublists:
        count += len(<list>sublist)
    cdef bytes packed = PyBytes_FromStringAndSize(NULL, count * sizeof(int))
    cdef int *token = <int *><char *>packed
    for at in range(len(sublists)):
        if at:
            token[0] = ARROW if at == operand_count else COMMA
            token += 1
        for label in <list>sublists[at]:
            token[0] = ELLIPSIS if label is Ellipsis else numbers[label]
            token += 1
    return packed


cdef int _take_tokens(Arena arena, Tokens *tokens, st_shape *keys, bytes packed) except -1:
    cdef int token, count = 0
    tokens[0] = Tokens(<const int *><const char *>packed, len(packed) // sizeof(int))
    for token in tokens.values[:tokens.count]:
        count = max(count, token + 1)
    new_list(arena, keys, count)
    for token in range(count):
        push(keys, token)
    return 0


def _letter(int label):
    return NUMPY_LETTERS[label] if label < len(NUMPY_LETTERS) else chr(FIRST_SPARE_LETTER + label)


def as_text(subscripts):
    """Subscripts of either form as text that means the same."""
    if isinstance(subscripts, str):
        return subscripts
    marks = {ELLIPSIS: "...", COMMA: ",", ARROW: "->"}
    return "".join([marks.get(token) or _letter(token) for token in memoryview(subscripts).cast("i")])


def as_sublists(bytes packed, names=None):
    """Each operand's labels, and then the output's if it was given. Without `names` they are integers."""
    sublists = [[]]
    for token in memoryview(packed).cast("i"):
        if token in (COMMA, ARROW):
            sublists.append([])
        else:
            sublists[len(sublists) - 1].append(... if token == ELLIPSIS else names[token] if names else token)
    return sublists


# Text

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


cdef int _tokenise(Arena arena, Tokens *tokens, st_shape *keys, str text, bint all_symbols) except -1:
    """Labels are numbered in order of first appearance. With `all_symbols`, only ASCII is punctuation."""
    cdef int ascii_labels[128]
    cdef dict other_labels = None
    cdef Py_ssize_t at = 0, length = len(text)
    cdef Py_UCS4 character
    cdef bint is_symbol
    cdef int token
    if length > MAX_TEXT_LENGTH:
        raise ShapeError(f"subscripts of {length} characters are past the limit of {MAX_TEXT_LENGTH}")
    cdef int *found = <int *>allocate(arena, length * sizeof(int))
    tokens[0] = Tokens(found, 0)
    new_list(arena, keys, min(length, MAX_LABELS + 1))
    memset(ascii_labels, -1, sizeof(ascii_labels))
    while at < length:
        character = text[at]
        is_symbol = <int>character >= FIRST_SYMBOL
        at += 1
        if "a" <= character <= "z" or "A" <= character <= "Z":
            if ascii_labels[<int>character] < 0:
                ascii_labels[<int>character] = keys.ndim
            token = ascii_labels[<int>character]
        elif character == ",":
            token = COMMA
        elif character == "-" or (character == "→" and not all_symbols):
            if character == "-":
                at = _expect(text, at, ">", "'-' is not part of '->'")
            token = ARROW
        elif character == "." or (character == "…" and not all_symbols):
            for _ in range(2 if character == "." else 0):
                at = _expect(text, at, ".", "'.' is not part of an ellipsis ('...')")
            token = ELLIPSIS
        elif _is_blank(character) and not (is_symbol and all_symbols):
            continue
        elif is_symbol or character.isalpha():
            if other_labels is None:
                other_labels = {}
            token = other_labels.setdefault(character, keys.ndim)
        else:
            raise _syntax_error(text, at - 1, f"{character!r} is not a letter, so cannot be a label,")
        if token == keys.ndim:
            push(keys, <int>character)
            _check_label_count(keys.ndim)
        found[tokens.count] = token
        tokens.count += 1
    return 0
