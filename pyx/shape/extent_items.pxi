# One item of a list of extents.
#
#     extent := ["+" | "-"] digits ["L"] | "?" | "None" | "null" | wrapper "(" extent ")" | quote extent quote
#
# Anything else, up to the next separator, is a symbol. `fail_unexpected` works out what the writer meant, in
# order to say why a symbol is not a fixed extent.

from libc.stdint cimport uint32_t
from libc.string cimport memchr

cdef const char *BOOLEANS = "True False true false"
cdef const char *NOT_FINITE = "inf Inf Infinity nan NaN"


cdef struct ListSyntax:
    int separator  # ",", ";", "x", TIMES_SIGN, or " " for any blank
    int closer  # END for a list that has no brackets


cdef struct Span:
    uint32_t start
    uint32_t stop


cdef union Symbol:
    Span span
    int64_t packed


cdef bint fail_symbolic(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position,
                "a name or an expression is not a fixed extent; parse_symbolic reads shapes that have names")


cdef bint fail_second_shape(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "the text has more than one shape, or goes on after its shape")


cdef bint fail_new_separator(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "the separator changes, so the text may have more than one shape")


cdef bint fail_no_field(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "this has no shape or dims field")


cdef bint fail_ambiguous_x(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "an x could separate axes or belong to a name; separate axes with commas")


cdef bint _fail_float(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "an extent is an integer, not a float")


cdef bint _fail_range(Scanner *scanner, size_t position) noexcept nogil:
    return fail(scanner, position, "a range or a bound is not a single extent")


cdef bint fail_unexpected(Scanner *scanner) noexcept nogil:
    cdef int character = upcoming(scanner)
    cdef size_t start = scanner.at
    if character == END or is_closer(character):
        return fail_unclosed(scanner)
    if looking_at(scanner, "...") or character == ELLIPSIS_SIGN:
        return fail(scanner, start, "an ellipsis leaves axes out; parse_symbolic reads patterns")
    if looking_at(scanner, "..") or looking_at(scanner, "<=") or character in b"~:":
        return _fail_range(scanner, start)
    if character == c"." and is_digit(byte_at(scanner, start + 1)) or accept_word(scanner, NOT_FINITE):
        return _fail_float(scanner, start)
    if accept_word(scanner, BOOLEANS):
        return fail(scanner, start, "an extent is an integer, not a boolean")
    if character in b"_'" and is_digit(byte_at(scanner, start + 1)):
        return fail(scanner, start, "an underscore or an apostrophe cannot separate digits")
    if character in b"xX" and is_digit(byte_at(scanner, start + 1)) and _follows_digit(scanner):
        return fail_new_separator(scanner, start)
    if is_letter(character) and _follows_digit(scanner):
        return fail(scanner, start, "a letter cannot follow an integer")
    if starts_name(character) or is_quote(character) or character in b"*+-/^%#":
        return fail_symbolic(scanner, start)
    if character in b"([{":
        return fail(scanner, start, "nested brackets hold more than one shape")
    if character in b",;":
        return fail(scanner, start, "this comma or semicolon has no extent before it")
    if is_digit(character):
        return fail(scanner, start, "a comma is missing here, or the text has more than one shape")
    if character == 0 or character >= 0x80:
        return fail(scanner, start, "unexpected character; shapes are UTF-8 text with ASCII digits and signs")
    return fail(scanner, start, "unexpected character")


cdef inline bint _follows_digit(const Scanner *scanner) noexcept nogil:
    return scanner.at > 0 and is_digit(scanner.text[scanner.at - 1])


cdef bint expect(Scanner *scanner, int character) noexcept nogil:
    if accept(scanner, character):
        return True
    return fail_second_shape(scanner, scanner.at) if peek(scanner) in b",;" else fail_unexpected(scanner)


cdef inline bint _add(Scanner *scanner, st_shape *entries, int64_t value) noexcept nogil:
    cdef st_status status = append(entries, value)
    if status == ST_OK:
        return True
    scanner.status = status
    if status == ST_BAD_RANK:
        return fail(scanner, scanner.at, "the rank is past the limit of 65536")
    return fail(scanner, scanner.at, "out of memory")


cdef inline bint add_extent(Scanner *scanner, int64_t extent) noexcept nogil:
    return _add(scanner, &scanner.shape, extent)


cdef bint add_symbol(Scanner *scanner, size_t start) noexcept nogil:
    """The text from `start` to the cursor. `scanner.error` says why it is not a fixed extent."""
    cdef Symbol symbol
    symbol.span = Span(<uint32_t>start, <uint32_t>scanner.at)
    if not has_symbols(scanner):
        scanner.first_symbol = scanner.error
    return add_extent(scanner, symbol.packed) and _add(scanner, &scanner.symbol_axes, scanner.shape.ndim - 1)


# Fixed extents

cdef inline bint read_integer(Scanner *scanner, int64_t *extent) noexcept nogil:
    """The cursor is at a digit or a sign."""
    cdef size_t start = scanner.at
    cdef bint is_negative = peek(scanner) == c"-"
    if not is_digit(scanner.text[start]):
        advance(scanner)
    cdef size_t first = scanner.at, at = first
    cdef uint64_t magnitude = 0
    while is_digit(byte_at(scanner, at)):
        magnitude = 10 * magnitude + (scanner.text[at] - c"0")
        at += 1
    if at == first:
        return fail_symbolic(scanner, start)
    cdef int following = byte_at(scanner, at), second = byte_at(scanner, at + 1)
    if following == c".":
        return _fail_range(scanner, start) if second == c"." else _fail_float(scanner, start)
    if following in b"eE" and (is_digit(second) or second in b"+-"):
        return _fail_float(scanner, start)
    if scanner.text[first] == c"0" and at > first + 1:
        return fail(scanner, start, "a leading zero is ambiguous: it may follow a thousands separator")
    # Nineteen digits cannot wrap a uint64.
    if at - first > 19 or magnitude > <uint64_t>INT64_MAX + is_negative:
        return fail(scanner, start, "this extent does not fit in int64")
    scanner.at = at + (following == c"L")
    if following >= 0x80 and at - first <= 3 and _is_thousands_space(scanner):
        return fail(scanner, at, "this narrow or no-break space may be a thousands separator")
    extent[0] = <int64_t>(0 - magnitude if is_negative else magnitude)
    return True


cdef bint _is_thousands_space(const Scanner *scanner) noexcept nogil:
    cdef int character = peek(scanner)
    cdef size_t first = scanner.at + _encoded_length(character), at = first
    while at < first + 4 and is_digit(byte_at(scanner, at)):
        at += 1
    return character in (0xA0, 0x2007, 0x2009, 0x202F) and at == first + 3


cdef bint _read_plain_extent(Scanner *scanner, int64_t *extent) noexcept nogil:
    if is_digit(upcoming(scanner)) or peek(scanner) in b"+-":
        return read_integer(scanner, extent)
    extent[0] = ST_UNKNOWN_EXTENT
    return accept(scanner, c"?") or accept_word(scanner, "None null") or fail_unexpected(scanner)


cdef bint _is_extent_wrapper(Word name) noexcept nogil:
    return is_one_of(name, "Dimension tensor int8 int16 int32 int64 uint8 uint16 uint32 uint64 longlong")


cdef inline bint read_extent(Scanner *scanner, int64_t *extent) noexcept nogil:
    return read_integer(scanner, extent) if is_digit(upcoming(scanner)) else _read_wrapped(scanner, extent)


cdef bint _read_wrapped(Scanner *scanner, int64_t *extent) noexcept nogil:
    cdef int character = peek(scanner)
    cdef size_t start = scanner.at
    if is_quote(character):
        advance(scanner)
        if is_digit(upcoming(scanner)) or peek(scanner) in b"+-?" or _is_unknown_next(scanner):
            return _read_plain_extent(scanner, extent) and expect(scanner, character)
        if peek(scanner) == character:
            return fail(scanner, start, "these quotes have no extent between them")
    elif is_letter(character) and _is_extent_wrapper(unqualified(read_word(scanner))):
        if peek(scanner) == c"(":
            scanner.at += 1
            return _read_plain_extent(scanner, extent) and expect(scanner, c")")
    scanner.at = start
    return _read_plain_extent(scanner, extent)


cdef bint _is_unknown_next(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    cdef bint found = accept_word(scanner, "None null")
    scanner.at = start
    return found


# Where an item ends

cdef inline bint ends_list(int character, ListSyntax syntax) noexcept nogil:
    return character in (END, c")", c"]", c"}") or character == syntax.closer


cdef bint _ends_item(Scanner *scanner, ListSyntax syntax) noexcept nogil:
    cdef size_t start = scanner.at
    cdef int passed = skip_blanks(scanner), character = peek(scanner)
    cdef bint found = (
        character in (c",", c";", TIMES_SIGN)
        or ends_list(character, syntax)
        or passed & PASSED_NEWLINE and syntax.closer == END
        or passed & PASSED_SPACE and syntax.separator in b" x" and not _joins_operands(scanner, start)
    )
    scanner.at = start
    return found


cdef bint _joins_operands(Scanner *scanner, size_t gap) noexcept nogil:
    """Whether the blanks from `gap` to the cursor are inside an expression: `n - 1`, but not `n -1`."""
    cdef int character = peek(scanner)
    if scanner.text[gap - 1] in b"+-*/%^=" or looking_at(scanner, "**"):
        return True
    if character not in b"-*":
        return character in b"+/%^="
    advance(scanner)
    return skip_blanks(scanner) & PASSED_SPACE


cdef bint _is_x_before_extent(const Scanner *scanner, ListSyntax syntax) noexcept nogil:
    """After a name, an x surely separates only if a whole number or a `?` follows: `batchx3x224`."""
    cdef size_t first = scanner.at + 1, at = first + (byte_at(scanner, first) == c"?")
    while is_digit(byte_at(scanner, at)):
        at += 1
    cdef int following = byte_at(scanner, at)
    return peek(scanner) == c"x" and at > first and (following == c"x" or ends_list(following, syntax))


cdef inline bint read_item(Scanner *scanner, ListSyntax syntax) noexcept nogil:
    cdef int64_t extent
    skip_blanks(scanner)
    cdef size_t start = scanner.at
    if read_extent(scanner, &extent):
        if byte_at(scanner, scanner.at) in (c",", syntax.closer):  # the usual case
            return add_extent(scanner, extent)
        if _ends_fixed_extent(scanner, syntax) or _ends_item(scanner, syntax):
            return add_extent(scanner, extent)
        fail_unexpected(scanner)
    elif _follows_digit(scanner) and _is_thousands_space(scanner):
        return False
    scanner.at = start
    return _read_symbol(scanner, syntax)


cdef bint _ends_fixed_extent(Scanner *scanner, ListSyntax syntax) noexcept nogil:
    cdef size_t end = scanner.at
    if syntax.separator in (c"x", TIMES_SIGN) and upcoming(scanner) in b"xX":
        scanner.at = end
        return True
    # MXNet lets the suffix stand apart, as in `(3 L,4)`. Anywhere else it is a name.
    if syntax.closer != END and (syntax.separator == c"," or not scanner.shape.ndim):
        if accept(scanner, c"L") and upcoming(scanner) in (c",", syntax.closer):
            return True
    scanner.at = end
    return False


cdef bint _read_symbol(Scanner *scanner, ListSyntax syntax) noexcept nogil:
    cdef size_t start = scanner.at, stop
    cdef st_parse_error cause = scanner.error
    cdef int character = peek(scanner)
    if character in (c",", c";", TIMES_SIGN) or ends_list(character, syntax):
        return False
    while scanner.at == start or not _ends_item(scanner, syntax):
        character = upcoming(scanner)
        if syntax.separator == c"x" and scanner.at > start and _is_x_before_extent(scanner, syntax):
            break
        if character in b"[{":
            return fail_second_shape(scanner, start)
        if character == c"(":
            if not skip_parentheses(scanner):
                return False
        elif is_quote(character) and not _follows_digit(scanner):
            if not skip_quoted(scanner):
                return False
        else:
            advance(scanner)
    stop = scanner.at
    cdef bint is_spaced = skip_blanks(scanner) or start and scanner.text[start - 1] == c" "
    if syntax.separator == c"x" and not (is_spaced and syntax.closer == END):
        if stop > start + 2 and memchr(scanner.text + start + 1, c"x", stop - start - 2):
            return fail_ambiguous_x(scanner, start)
    scanner.at = start
    if not _survey_symbol(scanner, stop):
        return False
    scanner.at, scanner.error = stop, cause
    return add_symbol(scanner, start)


cdef bint _survey_symbol(Scanner *scanner, size_t stop) noexcept nogil:
    """Note whether it has a name, and refuse what is plainly no expression."""
    cdef size_t start = scanner.at, at
    cdef int character
    cdef bint has_call = False
    cdef Word word
    if (accept_word(scanner, BOOLEANS) or accept_word(scanner, NOT_FINITE)) and scanner.at == stop:
        return False
    scanner.at = start
    if peek(scanner) == c"#" and byte_at(scanner, start + 1) in (END, c" ", c"\t"):
        return fail(scanner, start, "a shape cannot have a comment; an axis that may be 1 is written #name")
    while scanner.at < stop:
        at, character = scanner.at, peek(scanner)
        if is_quote(character) and not _follows_digit(scanner) and skip_quoted(scanner):
            scanner.has_name |= _has_letter(scanner, at + 1)
        elif starts_name(character) or is_digit(character):
            word = unqualified(read_word(scanner))
            if peek(scanner) == c"(" and not is_one_of(word, "named"):
                has_call = True
                if is_one_of(word, "Size *Shape"):
                    return fail_second_shape(scanner, at)
            else:
                has_call |= peek(scanner) == c"("
                scanner.has_name |= not is_digit(character) and not is_one_of(word, "None null")
        elif character == c":" and not is_digit(scanner.text[start]):  # another label
            return fail_second_shape(scanner, start)
        elif character == c"=" and has_call:
            return fail_no_field(scanner, start)
        elif character in (0, UNDECODED):
            return fail_unexpected(scanner)
        elif character in b"[{" or character == c"," and not has_call:
            return fail_second_shape(scanner, start)
        else:
            scanner.has_name |= looking_at(scanner, "...") or character in (ELLIPSIS_SIGN, c"#")
            advance(scanner)
    return True


cdef bint _has_letter(Scanner *scanner, size_t start) noexcept nogil:
    """Between `start` and the cursor."""
    cdef size_t stop = scanner.at
    scanner.at = start
    while scanner.at < stop and not starts_name(peek(scanner)):
        advance(scanner)
    cdef bint found = scanner.at < stop
    scanner.at = stop
    return found
