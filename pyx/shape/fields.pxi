# Any print or block of configuration that has exactly one field called `shape` or `dims`.
#
# Nothing is known of its syntax but that brackets pair up. So it is refused if it also has a list of integers
# that belongs to no field, since that could be the shape: `expected shape (2, 3), got (4, 5)`.

cdef const char *SHAPE_FIELDS = "shape Shape SHAPE PartialShape dims"
cdef const char *DATA_FIELDS = "data *_data value values numpy"


cdef struct Survey:
    bint has_field
    bint is_ambiguous
    bint has_loose_list
    bint has_data_list


cdef inline bint read_text(Scanner *scanner) noexcept nogil:
    """All that is left of the text: by its field if it has one, and otherwise as a spelling."""
    cdef int first = upcoming(scanner)
    cdef size_t start = scanner.at
    cdef int depth = scanner.depth
    cdef bint is_read = read_whole_spelling(scanner)
    if is_read and not has_symbols(scanner) and (is_digit(first) or first in b"(["):
        return True
    return _prefer_field(scanner, start, depth, is_read)


cdef bint _prefer_field(Scanner *scanner, size_t start, int depth, bint is_read) noexcept nogil:
    cdef Scanner trial
    cdef Survey survey = Survey(False, False, False, False)
    start_trial(&trial, scanner)
    trial.at, trial.depth = start, depth
    cdef bint has_one = _survey(&trial, &survey, END, False) and survey.has_field
    # `tf.shape(x)` prints as `tf.Tensor([2 3], shape=(2,), dtype=int32)`.
    if has_one and (survey.has_loose_list or survey.has_data_list and trial.shape.ndim == 1):
        has_one = fail(&trial, start, "more than one shape could be meant: the field, or values beside it")
        survey.is_ambiguous = True
    if has_one or survey.is_ambiguous or survey.has_field and not is_read:
        clear_scanner(scanner)
        scanner[0] = trial
        return has_one
    clear_scanner(&trial)
    return is_read


cdef bint _survey(Scanner *scanner, Survey *survey, int closer, bint is_nested_list) noexcept nogil:
    """Go through the closer, reading the shape's field on the way."""
    cdef Word word, previous = since(scanner, scanner.at)
    cdef bint is_value = False, starts_line = closer == END, is_attached
    cdef int passed, character
    cdef size_t start
    while True:
        passed, character, start = skip_blanks(scanner), peek(scanner), scanner.at
        starts_line |= passed & PASSED_NEWLINE != 0
        is_attached = previous.length and not passed and not is_value
        if character == closer:
            scanner.at += closer != END
            return True
        if character in (END, c")", c"]", c"}"):
            return fail_unclosed(scanner)
        word = since(scanner, start) if is_attached else read_name(scanner)
        if scanner.at > start:
            # zarr's summary also has the shapes of its pieces.
            if not is_one_of(previous, "Chunk Shard") and _is_shape_field(scanner, word):
                if not _read_field(scanner, survey, start, starts_line):
                    return False
        elif character == c"#" and (passed or starts_line):
            skip_line(scanner)
        elif character in b"([{":
            if not (is_attached or is_nested_list) and _is_integer_list(scanner):
                survey.has_loose_list |= not is_value
                survey.has_data_list |= is_value and is_one_of(previous, DATA_FIELDS)
            scanner.at += 1
            if not descend(scanner):
                return False
            if not _survey(scanner, survey, closer_of(character), character != c"{" and not is_attached):
                return False
            scanner.depth -= 1
        else:
            step_over_escape(scanner)
        is_value, starts_line = character in b"=:", False
        if not is_value:
            previous = word


cdef bint _is_shape_field(Scanner *scanner, Word name) noexcept nogil:
    """If so, step to its value."""
    cdef size_t end = scanner.at
    cdef bint is_spaced = skip_blanks(scanner), found
    if accept(scanner, c"=") or accept(scanner, c":"):
        # PyTorch calls it `size`.
        found = is_one_of(name, SHAPE_FIELDS) or is_one_of(name, "size") and upcoming(scanner) == c"("
    elif peek(scanner) == c"{":
        found = is_one_of(name, "shape *_shape")
    else:  # h5py's `shape (2, 3)`, but not `shape[1]`, nor a pattern's `shape (h w)`
        found = is_one_of(name, "shape") and is_spaced and (peek(scanner) == c"[" or _is_tuple(scanner))
    if not found:
        scanner.at = end
    return found


cdef bint _is_tuple(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    cdef bint found = accept(scanner, c"(") and (
        upcoming(scanner) == c")" or find_syntax(scanner, c")").separator != c" "
    )
    scanner.at = start
    return found


cdef bint _read_field(Scanner *scanner, Survey *survey, size_t start, bint starts_line) noexcept nogil:
    if survey.has_field:
        survey.is_ambiguous = True
        return fail_second_shape(scanner, start)
    survey.has_field = True
    cdef int character = upcoming(scanner)
    if starts_line and (is_digit(character) or character in (c"-", c"?", END)):
        return _read_rest_of_line(scanner)
    if not (read_protobuf_message(scanner) if _is_message(scanner) else read_spelling(scanner, True)):
        return False
    cdef size_t end = scanner.at
    cdef int passed = skip_blanks(scanner)
    character = peek(scanner)
    cdef bint is_operand = character in b"*+" and not passed & PASSED_NEWLINE
    if is_operand or not (passed or character in (END, c",", c";", c".") or is_closer(character)):
        return fail_second_shape(scanner, scanner.at)
    scanner.at = end
    return True


cdef bint _is_message(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    cdef bint found = accept(scanner, c"{") and (
        accept(scanner, c"}") or accept_word(scanner, "dim unknown_rank")
    )
    scanner.at = start
    return found


cdef bint _read_rest_of_line(Scanner *scanner) noexcept nogil:
    """`shape: 2, 3`. One number is not enough, since it could be the rank."""
    cdef size_t start = scanner.at, length = scanner.length
    skip_line(scanner)
    scanner.at, scanner.length = start, scanner.at
    cdef bint is_read = read_bare(scanner)
    scanner.length = length
    return is_read and (scanner.shape.ndim > 1 or fail(scanner, start, "expected extents in brackets"))


cdef bint _is_integer_list(const Scanner *scanner) noexcept nogil:
    """`[2]` or `(2, 3)`, but not the `(2)` of a remark."""
    cdef Scanner trial
    start_trial(&trial, scanner)
    cdef bint found = (peek(&trial) == c"[" or _is_tuple(&trial)) and read_bracketed(&trial)
    found = found and trial.shape.ndim > 0 and not has_symbols(&trial)
    clear_scanner(&trial)
    return found
