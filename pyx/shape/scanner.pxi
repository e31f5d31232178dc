# A cursor over UTF-8 text: characters, blanks, words, and stepping over brackets.
#
# Nothing here needs the GIL or a terminating NUL. A function that can fail returns False, after `fail` has
# recorded where and why.

from libc.string cimport memcmp, strcspn, strlen


cdef extern from "Python.h" nogil:
    # Table look-ups, which touch no interpreter state.
    bint Py_UNICODE_ISALPHA(unsigned int character)
    bint Py_UNICODE_ISSPACE(unsigned int character)


cdef enum:
    END = -1
    UNDECODED = 0xFFFD
    TIMES_SIGN = 0xD7
    ELLIPSIS_SIGN = 0x2026
    MAX_DEPTH = 32  # of brackets, quotes and labels; real text has four or five levels
    # What `skip_blanks` has passed.
    PASSED_SPACE = 1
    PASSED_TAB = 2
    PASSED_NEWLINE = 4


cdef struct Scanner:
    const unsigned char *text
    size_t length  # lowered while the inside of a quote is read
    size_t at
    int depth
    bint is_pattern
    bint is_labelled_shape  # a label such as `shape=` has been passed
    st_status status
    st_parse_error error
    # What has been read.
    bint is_rank_unknown
    bint has_name
    st_shape shape  # with a `Symbol` in each of `symbol_axes`
    st_shape symbol_axes
    st_parse_error first_symbol  # why it is not a fixed extent


cdef struct Word:
    const char *text
    size_t length


cdef inline void start_scanner(Scanner *scanner, const char *text, size_t length) noexcept nogil:
    scanner.text, scanner.length, scanner.at, scanner.depth = <const unsigned char *>text, length, 0, 0
    scanner.is_pattern = scanner.is_labelled_shape = scanner.is_rank_unknown = scanner.has_name = False
    scanner.status = ST_BAD_TEXT
    st_shape_init(&scanner.shape)
    st_shape_init(&scanner.symbol_axes)


cdef void start_trial(Scanner *trial, const Scanner *scanner) noexcept nogil:
    """A second cursor at the same place, which has read nothing."""
    start_scanner(trial, <const char *>scanner.text, scanner.length)
    trial.at, trial.depth, trial.is_pattern = scanner.at, scanner.depth, scanner.is_pattern


cdef inline void clear_scanner(Scanner *scanner) noexcept nogil:
    clear(&scanner.shape)
    clear(&scanner.symbol_axes)


cdef inline bint has_symbols(const Scanner *scanner) noexcept nogil:
    return scanner.symbol_axes.ndim > 0


cdef bint fail(Scanner *scanner, size_t position, const char *cause) noexcept nogil:
    scanner.error.position = position
    scanner.error.cause = cause
    return False


cdef inline bint descend(Scanner *scanner) noexcept nogil:
    """Every recursion passes through here. The caller lowers `depth` again."""
    scanner.depth += 1
    return scanner.depth <= MAX_DEPTH or fail(scanner, scanner.at, "the text is nested more than 32 deep")


# Characters

cdef inline int byte_at(const Scanner *scanner, size_t position) noexcept nogil:
    return scanner.text[position] if position < scanner.length else <int>END


cdef inline int peek(const Scanner *scanner) noexcept nogil:
    """The code point at the cursor, with ASCII for a word processor's minus sign and quotes."""
    cdef int character = byte_at(scanner, scanner.at)
    if character < 0x80:
        return character
    character = _decode(scanner)
    if character == 0x2212:
        return c"-"
    return c"'" if character in (0x2018, 0x2019) else c'"' if character in (0x201C, 0x201D) else character


cdef inline int _encoded_length(int character) noexcept nogil:
    return 1 + (character >= 0x80) + (character >= 0x800) + (character >= 0x10000)


cdef int _decode(const Scanner *scanner) noexcept nogil:
    cdef int first = scanner.text[scanner.at], at
    cdef int count = 1 + (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0)
    cdef int character = first & 0x7F >> count
    for at in range(1, count):
        if byte_at(scanner, scanner.at + at) & 0xC0 != 0x80:
            return UNDECODED
        character = character << 6 | scanner.text[scanner.at + at] & 0x3F
    return character if 0xC0 <= first <= 0xF4 and _encoded_length(character) == count else <int>UNDECODED


cdef inline void advance(Scanner *scanner) noexcept nogil:
    """Step over one character, which is not the end."""
    scanner.at += 1
    if scanner.text[scanner.at - 1] >= 0x80:
        while scanner.at < scanner.length and scanner.text[scanner.at] & 0xC0 == 0x80:
            scanner.at += 1


cdef void step_over_escape(Scanner *scanner) noexcept nogil:
    """`advance`, and after a backslash again."""
    scanner.at += peek(scanner) == c"\\" and scanner.at + 1 < scanner.length
    advance(scanner)


cdef inline bint is_digit(int character) noexcept nogil:
    return c"0" <= character <= c"9"


cdef inline bint is_letter(int character) noexcept nogil:
    if character < 0x80:
        return c"a" <= character | 0x20 <= c"z"
    return Py_UNICODE_ISALPHA(character)


cdef inline bint starts_name(int character) noexcept nogil:
    return is_letter(character) or character == c"_"


cdef inline bint is_quote(int character) noexcept nogil:
    return character in b"'\"`"


cdef inline bint is_newline(int character) noexcept nogil:
    return character in (c"\n", c"\r", 0x85, 0x2028, 0x2029)


cdef inline bint is_closer(int character) noexcept nogil:
    return character in b")]}>"


cdef inline int closer_of(int character) noexcept nogil:
    """The bracket that closes `character`, or 0 if that opens nothing."""
    return c")" if character == c"(" else character + 2 if character in b"[{<" else 0


cdef inline int skip_blanks(Scanner *scanner) noexcept nogil:
    cdef int character = byte_at(scanner, scanner.at)
    if c" " < character < 0x80 or character == END:
        return 0
    if character == c" " and c" " < byte_at(scanner, scanner.at + 1) < 0x80:
        scanner.at += 1
        return PASSED_SPACE
    return _skip_blanks(scanner)


cdef int _skip_blanks(Scanner *scanner) noexcept nogil:
    """A mark with no width is skipped, but is not a space: it must not split what looks like one number."""
    cdef int character, passed = 0
    while True:
        character = peek(scanner)
        if c" " < character < 0x80 or character == END:
            return passed
        if character == c" ":
            passed |= PASSED_SPACE
        elif character == c"\t":
            passed |= PASSED_SPACE | PASSED_TAB
        elif is_newline(character):
            passed |= PASSED_SPACE | PASSED_NEWLINE
        elif Py_UNICODE_ISSPACE(character):
            passed |= PASSED_SPACE
        elif character not in (0xFEFF, 0x200B, 0x200E, 0x200F, 0x2060):
            return passed
        advance(scanner)


cdef void skip_line(Scanner *scanner) noexcept nogil:
    """Up to its line break."""
    while peek(scanner) != END and not is_newline(peek(scanner)):
        advance(scanner)


cdef inline int upcoming(Scanner *scanner) noexcept nogil:
    """Skip blanks, then peek."""
    skip_blanks(scanner)
    return peek(scanner)


cdef inline bint accept(Scanner *scanner, int character) noexcept nogil:
    if upcoming(scanner) != character:
        return False
    advance(scanner)
    return True


cdef inline bint looking_at(const Scanner *scanner, const char *text) noexcept nogil:
    cdef size_t length = strlen(text)
    return length <= scanner.length - scanner.at and memcmp(scanner.text + scanner.at, text, length) == 0


cdef bint accept_text(Scanner *scanner, const char *text) noexcept nogil:
    skip_blanks(scanner)
    if not looking_at(scanner, text):
        return False
    scanner.at += strlen(text)
    return True


# Words

cdef inline Word since(const Scanner *scanner, size_t start) noexcept nogil:
    return Word(<const char *>scanner.text + start, scanner.at - start)


cdef Word read_word(Scanner *scanner) noexcept nogil:
    """A run of letters, digits, dots and underscores. It may be empty."""
    cdef int character = upcoming(scanner)
    cdef size_t start = scanner.at
    while is_letter(character) or is_digit(character) or character in b"._":
        advance(scanner)
        character = peek(scanner)
    return since(scanner, start)


cdef Word unqualified(Word word) noexcept nogil:
    """`Size` from `torch.Size`."""
    cdef size_t start = word.length
    while start and word.text[start - 1] != c".":
        start -= 1
    return Word(word.text + start, word.length - start)


cdef bint is_one_of(Word word, const char *choices) noexcept nogil:
    """`choices` are separated by spaces. One that starts with `*` stands for any word that ends so."""
    cdef size_t length
    cdef bint is_suffix
    while choices[0]:
        is_suffix = choices[0] == c"*"
        choices += is_suffix
        length = strcspn(choices, " ")
        if word.length == length or (is_suffix and word.length > length):
            if memcmp(word.text + word.length - length, choices, length) == 0:
                return True
        choices += length + (choices[length] == c" ")
    return False


cdef bint accept_word(Scanner *scanner, const char *choices) noexcept nogil:
    cdef size_t start = scanner.at
    if is_one_of(read_word(scanner), choices):
        return True
    scanner.at = start
    return False


cdef Word read_name(Scanner *scanner) noexcept nogil:
    """A word, or what is between a pair of quotes. It is empty, and nothing is read, if neither is next."""
    cdef int quote = upcoming(scanner)
    if not is_quote(quote):
        return read_word(scanner)
    cdef size_t start = scanner.at
    advance(scanner)
    cdef size_t inside = scanner.at
    while peek(scanner) not in (quote, END):
        step_over_escape(scanner)
    cdef Word name = since(scanner, inside)
    if accept(scanner, quote):
        return name
    scanner.at = start
    return since(scanner, start)


# Text that has no bearing on the shape. Its brackets and quotes must still pair up.

cdef bint fail_unclosed(Scanner *scanner) noexcept nogil:
    """For the end of the text, or a closing bracket, where neither belongs."""
    if peek(scanner) == END:
        return fail(scanner, scanner.at, "the text ends before a bracket or quote is closed")
    return fail(scanner, scanner.at, "mismatched brackets: this one closes nothing that is open")


cdef bint skip_quoted(Scanner *scanner) noexcept nogil:
    cdef size_t start = scanner.at
    read_name(scanner)
    return scanner.at > start or fail(scanner, start, "this quote is never closed")


cdef bint skip_item(Scanner *scanner) noexcept nogil:
    """Step over a bracketed group, a quoted string or one character."""
    if accept_text(scanner, "->") or accept_text(scanner, "<=") or accept_text(scanner, ">="):
        return True
    cdef int character = peek(scanner)
    if character == END or is_closer(character):
        return fail_unclosed(scanner)
    if is_quote(character):
        return skip_quoted(scanner)
    advance(scanner)
    return not closer_of(character) or skip_through(scanner, closer_of(character))


cdef bint skip_through(Scanner *scanner, int closer) noexcept nogil:
    if not descend(scanner):
        return False
    while not accept(scanner, closer):
        if not skip_item(scanner):
            return False
    scanner.depth -= 1
    return True


cdef bint skip_parentheses(Scanner *scanner) noexcept nogil:
    """From the opening one. They are counted, since an expression may nest past `MAX_DEPTH`."""
    cdef int character, depth = 0
    while True:
        character = peek(scanner)
        if character == END:
            return fail_unclosed(scanner)
        if not is_quote(character):
            advance(scanner)
        elif not skip_quoted(scanner):
            return False
        depth += (character == c"(") - (character == c")")
        if not depth:
            return True
