/* Each case is framed at every read size, with the framer saved and restored between reads. */
#include "source/framer.h"

#include "text/json.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define MULTILINE(rule) "{'multiline':{" rule ",'join':'\\n','max_lines':4,'timeout':2000}}"
#define BY_START MULTILINE("'start':'^E'")

enum { SMALL_LIMIT = 24 };

/* Options are JSON, written with ' for ". */
static struct framing *try_framing(const char *options, char **error)
{
    AUTO_ARENA arena = { 0 };
    char *json = g_strdelimit(arena_text(&arena, span_of(options)), "'", '"');
    struct value value;
    struct json_failure failure;
    assert_true(json_read(span_of(json), &arena, &value, &failure));
    value = value_copy(&arena, &value);
    return framing_new(&value, error);
}

static struct framing *framing_of(const char *options)
{
    g_autofree char *error = NULL;
    struct framing *framing = try_framing(options, &error);
    assert_non_null(framing);
    framing->max_bytes = SMALL_LIMIT;
    framing->line_timeout_ms = 60000;
    return framing;
}

/* Appends each event to `out` as OFFSET[TEXT], with ! before and (ERROR) after where they apply. */
static void push(struct framer *framer, const struct framing *framing, struct span bytes,
                 enum flush flush, struct buffer *out)
{
    AUTO_BATCH *batch = batch_new(&(struct origin){ .source = "test" });
    char *space = memcpy(framer_space(framer, batch, bytes.len), bytes.ptr, bytes.len);
    framer_push(framer, framing, batch, space, bytes.len, flush);
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct event *event = &batch->events[i];
        buffer_printf(out, "%s%" PRIu64 "[", event->flags & EVENT_REFUSED ? "!" : "",
                      event->offset);
        for (uint32_t at = 0; at < event->raw_len; at++)
            buffer_add_byte(out, (char)(event->raw[at] == '\0' ? '~' : event->raw[at]));
        buffer_add_byte(out, ']');
        if (event->error != NULL)
            buffer_printf(out, "(%s)", event->error);
    }

    AUTO_BUFFER row = { 0 };
    framer_pack(framer, &row);
    struct unpacker saved = { .rest = buffer_span(&row) };
    bool timed_out = framer->timed_out;
    framer_unpack(framer, &saved);
    framer->timed_out = timed_out;
    assert_false(saved.broken);
    assert_true(framer->carry.len <= 2 * framing->max_bytes + 16);
}

static char *frame(const struct framing *framing, struct span input, size_t size, enum flush flush)
{
    struct framer framer = { 0 };
    struct buffer out = { 0 };
    for (size_t at = 0; at < input.len; at += size)
        push(&framer, framing, (struct span){ input.ptr + at, MIN(size, input.len - at) },
             FLUSH_NOTHING, &out);
    push(&framer, framing, SPAN(""), flush, &out);
    framer_clear(&framer);
    return buffer_text(&out);
}

static void expect(const char *options, struct span input, enum flush flush, const char *events)
{
    struct framing *framing = framing_of(options);
    for (size_t size = 1; size <= input.len; size++) {
        g_autofree char *found = frame(framing, input, size, flush);
        assert_string_equal(found, events);
    }
    framing_free(framing);
}

static void lines_lose_their_endings_and_the_mark(void **state G_GNUC_UNUSED)
{
    expect("{}", SPAN("\xEF\xBB\xBFone\r\n\r\nt\rwo\n\n"), FLUSH_END, "3[one]8[]10[t\rwo]15[]");
}

static void a_last_line_is_held_or_marked_or_plain(void **state G_GNUC_UNUSED)
{
    expect("{}", SPAN("a\nb"), FLUSH_NOTHING, "0[a]");
    expect("{}", SPAN("a\nb"), FLUSH_CUT, "0[a]2[b](unterminated line)");
    expect("{}", SPAN("a\nb"), FLUSH_END, "0[a]2[b]");
}

static void nuls_are_a_hole_only_at_the_start_of_a_line(void **state G_GNUC_UNUSED)
{
    expect("{}", SPAN("\0\0\0a\0b\n\0\0c\n"), FLUSH_END, "3[a~b]9[c]");
}

static void a_line_past_the_limit_is_refused_once(void **state G_GNUC_UNUSED)
{
    expect("{}", SPAN("123456789012345678901234\r\n"), FLUSH_END, "0[123456789012345678901234]");
    expect("{}", SPAN("a\n1234567890123456789012345678901234567890\nb\n"), FLUSH_END,
           "0[a]!2[123456789012345678901234]"
           "(the line is 40 bytes long; only the first 24 are kept)43[b]");
}

static void a_start_pattern_joins_and_drops_outer_blanks(void **state G_GNUC_UNUSED)
{
    expect(BY_START, SPAN("\nstray\nE1\r\n\r\n a\r\n\nE2\n"), FLUSH_END,
           "1[stray]7[E1\n\n a]18[E2]");
}

static void a_continuation_pattern_joins_with_any_text(void **state G_GNUC_UNUSED)
{
    expect("{'multiline':{'continues':'^ ','join':'|','max_lines':9}}", SPAN("a\n b\n c\nd\n"),
           FLUSH_END, "0[a| b| c]8[d]");
}

static void a_terminator_ends_an_event_and_stays_in_it(void **state G_GNUC_UNUSED)
{
    const char *options = MULTILINE("'terminator':'|#]'");
    expect(options, SPAN("a|#]b\nc|#] \n\nd|#]"), FLUSH_EVENT, "0[a|#]b\nc|#] ]13[d|#]]");
    expect(options, SPAN("a\n"), FLUSH_EVENT, "0[a](unterminated multiline event)");
}

static void a_key_keeps_interleaved_events_apart(void **state G_GNUC_UNUSED)
{
    expect(MULTILINE("'start':'^.E','key':'^([ab])'"), SPAN("aE\nbE\na1\n 2\nb3\naE\nb"), FLUSH_CUT,
           "0[aE\na1\n 2]15[aE]3[bE\nb3\nb](unterminated line)");
    expect(MULTILINE("'terminator':'.','key':'^.'"), SPAN("a1\nb1\n\nb.\n"), FLUSH_EVENT,
           "3[b1\n\nb.]0[a1](unterminated multiline event)");
}

static void the_caps_emit_what_is_held(void **state G_GNUC_UNUSED)
{
    expect(BY_START, SPAN("E\n1\n2\n3\n4\n5\n"), FLUSH_END,
           "0[E\n1\n2\n3](multiline event cut at multiline.max_lines)8[4\n5]");
    expect(BY_START, SPAN("E23456789012345\n123456789\n"), FLUSH_END,
           "0[E23456789012345](multiline event cut at the size limit)16[123456789]");
}

static void a_timeout_spares_an_event_that_a_half_line_may_continue(void **state G_GNUC_UNUSED)
{
    expect(BY_START, SPAN("E1\n a"), FLUSH_EVENT, "");
    expect(BY_START, SPAN("E1\nE2"), FLUSH_EVENT, "0[E1]");
    expect(BY_START, SPAN("E1\n a"), FLUSH_CUT, "0[E1\n a](unterminated line)");
}

static void each_timeout_falls_due_once(void **state G_GNUC_UNUSED)
{
    struct framing *framing = framing_of(BY_START);
    struct framer framer = { 0 };
    AUTO_BUFFER out = { 0 };
    assert_int_equal(framer_due(&framer, framing, 99000), FLUSH_NOTHING);
    push(&framer, framing, SPAN("E1\n a"), FLUSH_NOTHING, &out);
    assert_int_equal(framer_due(&framer, framing, 1999), FLUSH_NOTHING);
    assert_int_equal(framer_due(&framer, framing, 2000), FLUSH_EVENT);
    push(&framer, framing, SPAN(""), FLUSH_EVENT, &out);
    assert_int_equal(framer_due(&framer, framing, 59999), FLUSH_NOTHING);
    assert_int_equal(framer_due(&framer, framing, 60000), FLUSH_CUT);
    framer_clear(&framer);
    framing_free(framing);
}

static void utf16_takes_its_order_from_the_mark(void **state G_GNUC_UNUSED)
{
    /* U+0A41 U+0100 holds the bytes of a newline, out of step. */
    expect("{'encoding':'UTF-16'}", SPAN("\xFF\xFE\x41\n\0\x01\r\0\n\0z\0\n\0"), FLUSH_END,
           "2[\u0A41\u0100]10[z]");
    expect("{'encoding':'utf16'}", SPAN("\xFE\xFF\x01\0\n\x41\0\r\0\n\0z\0\n"), FLUSH_END,
           "2[\u0100\u0A41]10[z]");
}

static void invalid_text_is_replaced_and_marked(void **state G_GNUC_UNUSED)
{
    expect("{'encoding':'SHIFT_JIS'}", SPAN("\x93\xFA\n\x93\n"), FLUSH_END,
           "0[\u65E5]3[\uFFFD](invalid text was replaced; check the source's encoding option)");
}

static void random_input_gives_the_same_events_at_any_read_size(void **state G_GNUC_UNUSED)
{
    static const char *const options[] = {
        "{}",
        BY_START,
        MULTILINE("'continues':'^ '"),
        MULTILINE("'terminator':'#'"),
        MULTILINE("'start':'^E','key':'[ #]'"),
        "{'encoding':'UTF-16'}",
        "{'encoding':'UTF-16BE','multiline':{'start':'^E','join':'+','max_lines':3}}",
    };
    static const char alphabet[] = "\n\n\r\0E #xxxx";
    GRand *random = g_rand_new_with_seed(1);
    for (size_t round = 0; round < 1200; round++) {
        struct framing *framing = framing_of(options[round % G_N_ELEMENTS(options)]);
        size_t unit = framing->orders->unit;
        AUTO_BUFFER input = { 0 };
        while (input.len < 200) {
            char letter = alphabet[g_rand_int_range(random, 0, sizeof alphabet - 1)];
            int repeats = g_rand_int_range(random, 0, 12) ? 1 : g_rand_int_range(random, 1, 30);
            for (size_t i = 0; i < (size_t)repeats * unit; i++)
                buffer_add_byte(&input, (char)(framing->orders->newline[i % unit] ? letter : 0));
        }
        g_autofree char *whole = frame(framing, buffer_span(&input), input.len, FLUSH_CUT);
        for (size_t size = 1; size < 60; size += size / 2 + 1) {
            g_autofree char *pieces = frame(framing, buffer_span(&input), size, FLUSH_CUT);
            assert_string_equal(pieces, whole);
        }
        framing_free(framing);
    }
    g_rand_free(random);
}

static void bad_rules_are_refused_with_the_fix(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        { "{'encoding':'KLINGON'}", "iconv --list" },
        { "{'multiline':{}}", "exactly one of" },
        { MULTILINE("'start':'a','continues':'b'"), "exactly one of" },
        { MULTILINE("'start':'a','key':'(a)(b)'"), "one group at most" },
        { MULTILINE("'start':'('"), "multiline.start: " },
        { MULTILINE("'terminator':' '"), "must not be empty" },
        { MULTILINE("'terminator':'a\\nb'"), "one line" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *error = NULL;
        assert_null(try_framing(cases[i][0], &error));
        assert_non_null(strstr(error, cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_lose_their_endings_and_the_mark),
        cmocka_unit_test(a_last_line_is_held_or_marked_or_plain),
        cmocka_unit_test(nuls_are_a_hole_only_at_the_start_of_a_line),
        cmocka_unit_test(a_line_past_the_limit_is_refused_once),
        cmocka_unit_test(a_start_pattern_joins_and_drops_outer_blanks),
        cmocka_unit_test(a_continuation_pattern_joins_with_any_text),
        cmocka_unit_test(a_terminator_ends_an_event_and_stays_in_it),
        cmocka_unit_test(a_key_keeps_interleaved_events_apart),
        cmocka_unit_test(the_caps_emit_what_is_held),
        cmocka_unit_test(a_timeout_spares_an_event_that_a_half_line_may_continue),
        cmocka_unit_test(each_timeout_falls_due_once),
        cmocka_unit_test(utf16_takes_its_order_from_the_mark),
        cmocka_unit_test(invalid_text_is_replaced_and_marked),
        cmocka_unit_test(random_input_gives_the_same_events_at_any_read_size),
        cmocka_unit_test(bad_rules_are_refused_with_the_fix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
