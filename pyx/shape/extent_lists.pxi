# A list of items, which keeps to one separator: a comma, a semicolon, an x, or blanks.
#
# The separator is chosen first, since it decides where an item ends: `n -1, 2` has two axes, as has `n -1`.
# A list with no brackets is one row, as typed or as a spreadsheet saves it.


cdef bint only_padding_is_left(Scanner *scanner) noexcept nogil:
    """Empty cells, or the comma and the dtype that came with a piece cut from a repr."""
    cdef size_t start = scanner.at
    while upcoming(scanner) in b",;" or looking_at(scanner, '""'):
        scanner.at += 1 + (peek(scanner) == c'"')
    if scanner.at > start and accept_text(scanner, "dtype="):
        read_name(scanner)
    cdef bint found = upcoming(scanner) == END
    scanner.at = start
    return found


cdef inline ListSyntax find_syntax(Scanner *scanner, int closer) noexcept nogil:
    cdef size_t start = scanner.at, at = start
    while is_digit(byte_at(scanner, at)):
        at += 1
    if byte_at(scanner, at) == c"," and closer != END:  # the usual case
        return ListSyntax(c",", closer)
    cdef int separator = _find_separator(scanner, ListSyntax(0, closer))
    scanner.at = start
    return ListSyntax(separator, closer)


cdef int _find_separator(Scanner *scanner, ListSyntax syntax) noexcept nogil:
    cdef int character, passed, separator = c" "
    cdef bint may_start = True, follows_extent = False, follows_operator = False
    while True:
        passed, character = skip_blanks(scanner), peek(scanner)
        may_start |= passed != 0 and not follows_operator
        follows_operator = character in b"+-*/%^="
        if ends_list(character, syntax):
            return separator
        if character in b",;":
            if syntax.closer != END:
                return c","
            return separator if only_padding_is_left(scanner) else character
        if character == TIMES_SIGN or character in b"xX" and follows_extent and _x_separates(scanner, passed):
            if separator != TIMES_SIGN:
                separator = character if character == TIMES_SIGN else <int>c"x"
            advance(scanner)
            may_start, follows_extent = True, False
            continue
        follows_extent = may_start and _skip_extent(scanner)
        may_start = False
        follows_operator &= not follows_extent
        if follows_extent or read_word(scanner).length:
            continue
        if character == c"(":
            if not skip_parentheses(scanner):
                return separator
        elif not is_quote(character):
            advance(scanner)
        elif not skip_quoted(scanner):
            return separator


cdef bint _skip_extent(Scanner *scanner) noexcept nogil:
    """Step over a fixed extent, if one is next."""
    cdef size_t start = scanner.at
    cdef int64_t extent
    if read_extent(scanner, &extent):
        return True
    scanner.at = start
    return False


cdef bint _x_separates(Scanner *scanner, int passed) noexcept nogil:
    """An x after a fixed extent does, if it touches that one or another follows. Otherwise it is a name."""
    cdef size_t start = scanner.at
    scanner.at += 1
    cdef bint stands_alone = skip_blanks(scanner) or not scanner.is_pattern  # there, `3 x1` has a name
    cdef bint found = not passed or stands_alone and _skip_extent(scanner)
    scanner.at = start
    return found


cdef inline int _read_separator(Scanner *scanner, ListSyntax syntax, int *passed) noexcept nogil:
    """What follows an item: its separator, with the blanks round it in `passed`, or 0 at the list's end."""
    if syntax.closer == END and only_padding_is_left(scanner):
        return 0
    passed[0] = skip_blanks(scanner)
    cdef int character = peek(scanner)
    if character in (c"x", c"X", TIMES_SIGN) and syntax.separator in (c"x", TIMES_SIGN):
        character = syntax.separator
    elif character not in (c",", c";", TIMES_SIGN):
        return 0 if ends_list(character, syntax) else c" "
    advance(scanner)
    passed[0] |= skip_blanks(scanner)
    return 0 if character == c"," and peek(scanner) == syntax.closer else character


cdef bint read_items(Scanner *scanner, ListSyntax syntax) noexcept nogil:
    """One or more. The closer is not consumed."""
    cdef int found, passed = 0, first_gap = 0, count = 0, count_breaks = 0
    cdef size_t start, end, first_break = 0, first_minus = 0, second_item = 0
    cdef bint x_alternates = True
    skip_blanks(scanner)
    while True:
        start = scanner.at
        if not read_item(scanner, syntax):
            return False
        count, end = count + 1, scanner.at
        if syntax.separator == c" ":
            x_alternates &= (count % 2 == 0) == is_one_of(since(scanner, start), "x X")
            if count == 2:
                second_item = start
            if count > 1 and not first_minus and _may_subtract(scanner, start):
                first_minus = start
        found = _read_separator(scanner, syntax, &passed)
        if not found:
            break
        if syntax.closer == END and passed & PASSED_NEWLINE:
            count_breaks, first_break = count_breaks + 1, first_break or scanner.at
            if found == c" ":
                return fail_second_shape(scanner, scanner.at)
        if found != syntax.separator:
            return fail_new_separator(scanner, end)
        if found == c" " and syntax.closer == END and not scanner.is_pattern:
            first_gap = first_gap or passed  # between cells, a space is inside one of them
            if passed != first_gap:
                return fail_new_separator(scanner, end)
        if found in (c"x", TIMES_SIGN) and ends_list(peek(scanner), syntax):
            return fail(scanner, end, "this x has no extent after it")
    if 0 < count_breaks < count - 1:  # rows, and not one column
        return fail_second_shape(scanner, first_break)
    if syntax.separator != c" " or count == 1 or not scanner.has_name:
        return True
    if syntax.closer != END:
        return fail(scanner, second_item, "a comma is missing: in brackets, blanks separate only numbers")
    if first_minus:
        return fail(scanner, first_minus, "this could subtract or start an axis; separate axes with commas")
    return not (x_alternates and count > 3 and count % 2) or fail_ambiguous_x(scanner, second_item)


cdef bint _may_subtract(Scanner *scanner, size_t start) noexcept nogil:
    """Whether the item from `start` to the cursor has a minus sign first, and is not just -1."""
    cdef size_t end = scanner.at
    scanner.at = start
    cdef bint found = accept(scanner, c"-") and not (peek(scanner) == c"1" and scanner.at + 1 == end)
    scanner.at = end
    return found


cdef bint read_bare(Scanner *scanner) noexcept nogil:
    """`5, 6`, `1x3x224x224` and `*batch c`."""
    if upcoming(scanner) == END:
        return fail(scanner, scanner.at, "the text ends before its shape")
    cdef size_t start = scanner.at
    cdef ListSyntax syntax = find_syntax(scanner, END)
    if syntax.separator == c" " and _looks_like_axes(read_word(scanner)) and upcoming(scanner) == END:
        return fail_ambiguous_x(scanner, start)
    scanner.at = start
    return read_items(scanner, syntax)


cdef bint _looks_like_axes(Word word) noexcept nogil:
    """`Nx3`, `BxCxHxW` and `batchx3x224`, but not `idx3`."""
    cdef size_t at
    cdef int count_x = 0, count_numbers = 0
    cdef bint has_lower_case = False
    for at in range(word.length):
        if word.text[at] == c"x" and 0 < at < word.length - 1:
            count_x += 1
            count_numbers += is_digit(word.text[at + 1])
        else:
            has_lower_case |= not (c"A" <= word.text[at] <= c"Z" or is_digit(word.text[at]))
    return count_numbers > 1 or count_x > 0 and not has_lower_case


cdef bint read_bracketed(Scanner *scanner) noexcept nogil:
    cdef int opener = upcoming(scanner), closer = closer_of(opener)
    if opener not in b"([{":
        return fail(scanner, scanner.at, "expected extents in brackets")
    scanner.at += 1
    if accept(scanner, closer):
        return True
    cdef ListSyntax syntax = find_syntax(scanner, closer)
    # In parentheses, spaces would be a product to einops. NumPy prints `[ 3 -1]`, and wraps long lines.
    if syntax.separator == c" " and opener != c"[":
        syntax.separator = c","
    return read_items(scanner, syntax) and expect(scanner, closer)
