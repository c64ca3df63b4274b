#include "units.h"

#include <string.h>

enum {
    SOFT_HYPHEN = 0xAD,
    MIDDLE_DOT = 0xB7,
    PLUS_MINUS = 0xB1,
    JOINER = 0x200D,
    EM_DASH = 0x2014,
    HORIZONTAL_BAR = 0x2015,
    APOSTROPHE = 0x2019,
    ELLIPSIS = 0x2026,
    PER_MILLE = 0x2030,
    KEYCAP = 0x20E3,
    MINUS = 0x2212,
    RATIO = 0x2236,
    WHITE_CIRCLE = 0x25CB, /* often typed for HAN_ZERO */
    HAN_ZERO = 0x3007,
    HAN_YEAR = 0x5E74,
    FIRST_FLAG_LETTER = 0x1F1E6
};

enum { LONGEST_MEASURE = 4 }; /* in characters, as in square kilometres */

typedef struct {
    const cm_seg_text *text;
    uint32_t *units;
    ptrdiff_t *starts;
    ptrdiff_t count;
} scanner;

static uint32_t describe(int kind, uint32_t code) {
    return (uint32_t)kind << CM_SEG_KIND_SHIFT | code;
}

static void emit(scanner *scan, ptrdiff_t start, uint32_t unit) {
    scan->starts[scan->count] = start;
    scan->units[scan->count++] = unit;
}

/* These three read past the end as if a space were there. */
static int kind_at(const cm_seg_text *text, ptrdiff_t i) {
    return i < text->length ? cm_seg_kind(cm_seg_character(text, i)) : CM_SEG_SPACE;
}

static uint32_t code_at(const cm_seg_text *text, ptrdiff_t i) {
    return i < text->length ? cm_seg_code(cm_seg_character(text, i)) : ' ';
}

static uint32_t point_at(const cm_seg_text *text, ptrdiff_t i) {
    return i < text->length ? text->points[i] : ' ';
}

static int is_among(uint32_t code, const char *signs) {
    return code > ' ' && code < 128 && strchr(signs, (int)code);
}

static int is_alphanumeric(int kind) { return kind == CM_SEG_LETTER || kind == CM_SEG_DIGIT; }

static ptrdiff_t skip_kind(const cm_seg_text *text, ptrdiff_t i, int kind) {
    while (i < text->length && kind_at(text, i) == kind) i++;
    return i;
}

/* The end of an address that goes on at i. Sentence punctuation at its end is left out. */
static ptrdiff_t url_end(const cm_seg_text *text, ptrdiff_t i) {
    ptrdiff_t end = i, open_brackets = 0;
    for (;; i++) {
        uint32_t point = point_at(text, i);
        if ((point | 32) - 'a' < 26 || point - '0' < 10) {
            end = i + 1;
            continue;
        }
        if (point <= ' ' || point >= 127 || is_among(point, "\"<>\\^`{|}")) return end;
        if (point == '(' || point == '[') open_brackets++;
        if ((point == ')' || point == ']') && --open_brackets < 0) return end;
        if (!is_among(point, ".,;:!?'([")) end = i + 1;
    }
}

/* Whether an e-mail address's @ follows character i, within the 64 characters allowed before it. */
static int leads_to_host(const cm_seg_text *text, ptrdiff_t i) {
    ptrdiff_t limit = i + 64;
    while (i < limit && (is_alphanumeric(kind_at(text, i)) || is_among(code_at(text, i), "+-_.")))
        i++;
    return code_at(text, i) == '@' && is_alphanumeric(kind_at(text, i + 1));
}

/* The end of a run of letters and digits, with the hyphens, dots and the like inside it. */
static ptrdiff_t word_end(const cm_seg_text *text, ptrdiff_t i) {
    for (;; i++) {
        /* Digits, letters and marks are neighbours among the kinds. */
        if ((unsigned)(kind_at(text, i) - CM_SEG_DIGIT) <= CM_SEG_MARK - CM_SEG_DIGIT) continue;
        uint32_t code = code_at(text, i);
        if (code == ' ' || !is_alphanumeric(kind_at(text, i + 1))) return i;
        int connects = is_among(code, "-_.'@&") || code == APOSTROPHE || code == SOFT_HYPHEN ||
                       (code == '+' && leads_to_host(text, i));
        if (!connects) return i;
    }
}

static int spells(const cm_seg_text *text, ptrdiff_t i, const char *lower_case) {
    for (; *lower_case; lower_case++, i++) {
        uint32_t point = point_at(text, i);
        if (point - 'A' < 26) point += 'a' - 'A';
        if (point != (uint32_t)*lower_case) return 0;
    }
    return 1;
}

/* The end of a common top-level domain, with its dot, that starts at i. Otherwise i. */
static ptrdiff_t domain_end(const cm_seg_text *text, ptrdiff_t i) {
    static const char *const domains[] = {".cn", ".com", ".edu", ".gov", ".hk",
                                          ".io", ".net", ".org", ".tw"};
    if (point_at(text, i) != '.') return i;
    for (size_t n = 0; n < sizeof domains / sizeof *domains; n++) {
        ptrdiff_t end = i + (ptrdiff_t)strlen(domains[n]);
        if (spells(text, i, domains[n]) && !is_alphanumeric(kind_at(text, end))) return end;
    }
    return i;
}

/* Whether the word [start, end) is a host's name with a path, port or query after it. Only the
 * commonest domains count, since Node.js/React is two words. */
static int opens_path(const cm_seg_text *text, ptrdiff_t start, ptrdiff_t end) {
    uint32_t next = point_at(text, end);
    int kind = kind_at(text, end + 1);
    if (next != '/' && !(next == ':' && kind == CM_SEG_DIGIT) &&
        !(next == '?' && is_alphanumeric(kind)))
        return 0;
    for (ptrdiff_t dot = end - 1; dot > start && dot >= end - 4; dot--)
        if (domain_end(text, dot) == end) return 1;
    return 0;
}

/* Each scan_ function emits what starts at `start` and returns where it ends. */
static ptrdiff_t scan_word(scanner *scan, ptrdiff_t start, ptrdiff_t first_letter) {
    const cm_seg_text *text = scan->text;
    ptrdiff_t end = word_end(text, first_letter);
    int is_plain = point_at(text, end) == ' ' && point_at(text, start + 3) != '.'; /* most are */
    if (!is_plain &&
        (spells(text, end, "://") || spells(text, start, "www.") || opens_path(text, start, end))) {
        emit(scan, start, describe(CM_SEG_SIGN, CM_SEG_URL));
        return url_end(text, end);
    }
    if (spells(text, end, "++") && kind_at(text, end + 2) != CM_SEG_LETTER) end += 2; /* C++ */
    uint32_t code = end - start == 1 ? CM_SEG_ONE_LETTER : CM_SEG_LETTERS;
    emit(scan, start, describe(CM_SEG_LETTER, code));
    return end;
}

/* Whether character i, which follows a digit, carries the number on. */
static int continues_number(const cm_seg_text *text, ptrdiff_t i) {
    if (kind_at(text, i + 1) != CM_SEG_DIGIT) return 0;
    /* A full-width comma ends a clause, whatever follows. */
    if (point_at(text, i) == ',') return skip_kind(text, i + 1, CM_SEG_DIGIT) == i + 4;
    uint32_t code = code_at(text, i);
    return is_among(code, ".:/") || code == MIDDLE_DOT || code == RATIO;
}

/* Whether the number that ends at i opens a word, an e-mail address or a host's name, as in
 * 163.com. A capital after the dot is more likely an item of a numbered list. */
static int opens_word(const cm_seg_text *text, ptrdiff_t i) {
    if (kind_at(text, i) == CM_SEG_LETTER) return 1;
    if (!is_among(code_at(text, i), "@+-_.") || !is_alphanumeric(kind_at(text, i + 1))) return 0;
    return code_at(text, i) == '_' || leads_to_host(text, i) ||
           (point_at(text, i + 1) >= 'a' && domain_end(text, i) > i);
}

static ptrdiff_t scan_number(scanner *scan, ptrdiff_t start, ptrdiff_t first_digit) {
    const cm_seg_text *text = scan->text;
    ptrdiff_t end = skip_kind(text, first_digit, CM_SEG_DIGIT), digits = end - first_digit;
    uint32_t code = CM_SEG_ONE_DIGIT + (uint32_t)(digits < 5 ? digits - 1 : 4);
    while (continues_number(text, end)) {
        end = skip_kind(text, end + 1, CM_SEG_DIGIT);
        code = CM_SEG_DECIMAL;
    }
    if (opens_word(text, end)) return scan_word(scan, start, end);
    if (code_at(text, end) == '%' || code_at(text, end) == PER_MILLE) {
        end++;
        code = CM_SEG_PERCENTAGE;
    }
    emit(scan, start, describe(CM_SEG_DIGIT, code));
    return end;
}

/* Years and numbers with a round zero are one unit. Other Han digits are left to the model. */
static ptrdiff_t scan_han_digits(scanner *scan, ptrdiff_t start) {
    const cm_seg_text *text = scan->text;
    ptrdiff_t end = skip_kind(text, start, CM_SEG_HAN_DIGIT), number = end;
    if (end - start == 1 && text->points[start] == WHITE_CIRCLE) {
        emit(scan, start, describe(CM_SEG_SIGN, WHITE_CIRCLE));
        return end;
    }
    if (end - start >= 4 && code_at(text, end) == HAN_YEAR) number = end - 4;
    for (ptrdiff_t i = start; i < number && end - start > 1; i++)
        if (code_at(text, i) == HAN_ZERO) number = start;
    for (ptrdiff_t i = start; i < number; i++)
        emit(scan, i, describe(CM_SEG_HAN, code_at(text, i)));
    if (number < end) emit(scan, number, describe(CM_SEG_DIGIT, CM_SEG_HAN_NUMBER));
    return end;
}

/* A mark belongs to the unit before it, and a joiner also takes the emoji after it. */
static ptrdiff_t scan_mark(scanner *scan, ptrdiff_t start) {
    uint32_t point = scan->text->points[start];
    if (!scan->count || cm_seg_kind(scan->units[scan->count - 1]) == CM_SEG_SPACE)
        emit(scan, start, describe(CM_SEG_SIGN, CM_SEG_UNKNOWN));
    uint32_t *last = &scan->units[scan->count - 1];
    if (point == KEYCAP) *last = describe(CM_SEG_SIGN, CM_SEG_UNKNOWN);
    int joins = point == JOINER && cm_seg_kind(*last) == CM_SEG_SIGN &&
                kind_at(scan->text, start + 1) == CM_SEG_SIGN;
    return start + 1 + joins;
}

/* Whether the number after the sign at `start` is followed by the same Han character as a number
 * shortly before it, so that both have one unit of measure. */
static int repeats_measure(const scanner *scan, ptrdiff_t start) {
    const cm_seg_text *text = scan->text;
    ptrdiff_t end = start + 1, first = scan->count;
    while (kind_at(text, end) == CM_SEG_DIGIT || continues_number(text, end)) end++;
    while (first > 0 && first > scan->count - LONGEST_MEASURE &&
           cm_seg_kind(scan->units[first - 1]) == CM_SEG_HAN)
        first--;
    return first > 0 && cm_seg_kind(scan->units[first - 1]) == CM_SEG_DIGIT &&
           code_at(text, scan->starts[first]) == code_at(text, end);
}

/* A minus soon after another number marks a range, as in 3-5 or in two years with their unit. */
static int starts_signed_number(const scanner *scan, ptrdiff_t start, uint32_t code) {
    if (code != '-' && code != '+' && code != MINUS && code != PLUS_MINUS) return 0;
    if (kind_at(scan->text, start + 1) != CM_SEG_DIGIT) return 0;
    if (!scan->count) return 1;
    int last = cm_seg_kind(scan->units[scan->count - 1]);
    if (last != CM_SEG_HAN && last != CM_SEG_SIGN) return !is_alphanumeric(last);
    if (last == CM_SEG_HAN && repeats_measure(scan, start)) return 0;
    return scan->count < 2 || cm_seg_kind(scan->units[scan->count - 2]) != CM_SEG_DIGIT;
}

static ptrdiff_t scan_sign(scanner *scan, ptrdiff_t start, uint32_t character) {
    const cm_seg_text *text = scan->text;
    uint32_t code = cm_seg_code(character);
    if (starts_signed_number(scan, start, code)) return scan_number(scan, start, start + 1);
    ptrdiff_t end = start + 1;
    /* Some corpora keep a foreign name whole across its dots, so the model decides. */
    if (code == MIDDLE_DOT && start > 0 && kind_at(text, start - 1) <= CM_SEG_HAN_DIGIT &&
        kind_at(text, end) <= CM_SEG_HAN_DIGIT)
        character = describe(CM_SEG_NAME_DOT, code);
    if (code == EM_DASH || code == HORIZONTAL_BAR || code == ELLIPSIS || code == '.')
        while (code_at(text, end) == code) end++;
    if (code - FIRST_FLAG_LETTER < 26 && code_at(text, end) - FIRST_FLAG_LETTER < 26) end++;
    emit(scan, start, code < CM_SEG_CODES ? character : describe(CM_SEG_SIGN, CM_SEG_UNKNOWN));
    return end;
}

static ptrdiff_t scan_other(scanner *scan, ptrdiff_t start, uint32_t character) {
    switch (cm_seg_kind(character)) {
    case CM_SEG_HAN_DIGIT:
        return scan_han_digits(scan, start);
    case CM_SEG_DIGIT:
        return scan_number(scan, start, start);
    case CM_SEG_LETTER:
        return scan_word(scan, start, start);
    case CM_SEG_MARK:
        return scan_mark(scan, start);
    case CM_SEG_SPACE:
        emit(scan, start, describe(CM_SEG_SPACE, CM_SEG_BOUNDARY));
        return skip_kind(scan->text, start, CM_SEG_SPACE);
    default:
        return scan_sign(scan, start, character);
    }
}

ptrdiff_t cm_seg_scan(const cm_seg_text *source, cm_seg_watch *watch, uint32_t *units,
                      ptrdiff_t *starts) {
    /* Local copies, which the stores below cannot alias. */
    const cm_seg_text text = *source;
    ptrdiff_t count = 0;
    scanner scan = {source, units, starts, 0};
    for (ptrdiff_t i = 0, end = 0; i < text.length && !cm_seg_must_stop(watch, end);) {
        end = text.length - end > CM_SEG_STRETCH ? end + CM_SEG_STRETCH : text.length;
        while (i < end) {
            uint32_t character = cm_seg_character(&text, i);
            if (cm_seg_kind(character) == CM_SEG_HAN) {
                units[count] = character;
                starts[count++] = i++;
            } else {
                scan.count = count;
                i = scan_other(&scan, i, character);
                count = scan.count;
            }
        }
    }
    scan.count = count;
    emit(&scan, text.length, describe(CM_SEG_SPACE, CM_SEG_BOUNDARY));
    return scan.count;
}

void cm_seg_name_units(const uint16_t *symbol_of, const uint32_t *units, ptrdiff_t count,
                       uint16_t *symbols, uint8_t *forced) {
    int next_alone = 1;
    for (ptrdiff_t i = count - 1; i >= 0; i--) {
        int kind = cm_seg_kind(units[i]);
        uint16_t symbol = symbol_of[units[i] & (CM_SEG_CODES - 1)];
        /* A model that never saw numbers or letters has no grounds to join them to anything. */
        int alone = (kind >= CM_SEG_SIGN) | ((kind != CM_SEG_HAN) & (symbol == CM_SEG_UNKNOWN));
        symbols[i] = symbol;
        forced[i] = (uint8_t)(alone | next_alone);
        next_alone = alone;
    }
}
