/* What only a caller in C can arrange: the order of batches, and the flags on events. */
#include "step/step.h"

#include "json_literal.h"
#include "text/time.h"

#define AMSTERDAM "{'kind':'time','time':{'zone':'Europe/Amsterdam'}}"
/* 2024-10-27T00:00Z. The clocks showed 02:00 then, and again an hour later. */
#define FIRST_TWO_NS (INT64_C(1729987200) * NS_PER_SECOND)
#define MINUTE_NS (60 * NS_PER_SECOND)

static struct {
    struct arena arena;
    struct step *step;
    struct batch *batch;
    struct origin origin;
    unsigned waits, unparsed;
} test;

static int tear_down(void **state)
{
    (void)state;
    step_free(test.step);
    batch_clear(&test.batch);
    arena_free(&test.arena);
    memset(&test, 0, sizeof test);
    return 0;
}

static void use(const char *options)
{
    g_autofree char *error = NULL;
    step_free(test.step);
    if ((test.step = step_new(json_literal(&test.arena, options), &error)) == NULL)
        fail_msg("%s", error);
}

static void count_wait(struct step_run *run)
{
    (void)run;
    test.waits++;
}

static void run_step(void)
{
    struct step_run run = { .batch = test.batch, .wait_for_earlier = count_wait };
    test.step->ops->run(test.step, &run);
    test.unparsed += run.unparsed;
}

/* Runs the step on a new batch of the lines, and returns its last event. */
static struct event *feed(uint64_t offset, const char *text)
{
    batch_clear(&test.batch);
    test.batch = batch_new(&test.origin);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line != NULL; line++)
        *batch_add(test.batch) =
            (struct event){ .raw = arena_text(&test.batch->arena, span_of(*line)),
                            .raw_len = (uint32_t)strlen(*line),
                            .offset = offset++ };
    run_step();
    return &test.batch->events[test.batch->count - 1];
}

static int64_t minutes(const struct event *event)
{
    return (event->time_ns - FIRST_TWO_NS) / MINUTE_NS;
}

static void a_repeated_hour_follows_the_previous_event_without_waiting(void **state)
{
    (void)state;
    use(AMSTERDAM);
    assert_int_equal(
        minutes(feed(
            0,
            "2024-10-27 01:59:00\n2024-10-27 02:10:00\n2024-10-27 02:55:00\n2024-10-27 02:10:00")),
        70);
    assert_int_equal(minutes(&test.batch->events[1]), 10);
    assert_int_equal(test.waits, 0);
}

static void a_batch_that_starts_in_a_repeated_hour_asks_the_batch_before_it(void **state)
{
    (void)state;
    use(AMSTERDAM);
    feed(0, "2024-10-27 01:59:00");
    feed(900, "2024-10-27 04:00:00"); /* a later batch that finished early */
    assert_int_equal(minutes(feed(100, "2024-10-27 02:50:00")), 50);
    assert_int_equal(minutes(feed(200, "2024-10-27 02:01:00")), 61);
    assert_int_equal(test.waits, 2);
    test.origin.generation = 7;
    assert_int_equal(minutes(feed(300, "2024-10-27 02:02:00")), 2);
}

static void with_no_previous_event_a_recent_write_decides(void **state)
{
    (void)state;
    use(AMSTERDAM);
    test.origin.written_ns = FIRST_TWO_NS + 95 * MINUTE_NS;
    assert_int_equal(minutes(feed(0, "2024-10-27 02:30:00")), 90);
    test.origin = (struct origin){ .generation = 1, .written_ns = FIRST_TWO_NS + 300 * MINUTE_NS };
    assert_int_equal(minutes(feed(0, "2024-10-27 02:30:00")), 30);
}

static void a_failed_parser_changes_only_the_error_and_an_unread_time(void **state)
{
    (void)state;
    use("{'kind':'match','attempts':[{'split':',','captures':[{'name':'a'},{'type':'time'},{'name':"
        "'n','type':'integer'}]}]}");
    struct event *event = feed(0, " \n\nx,1709647629,seven");
    assert_int_equal(test.batch->count, 1);
    assert_string_equal(event->error, "match: n must be an integer, not \"seven\"");
    assert_int_equal(event->count, 0);
    assert_int_equal(event->time_ns, 0);
    assert_int_equal(event->flags, EVENT_TIME_UNKNOWN);

    event->flags = EVENT_TIME_READ;
    run_step();
    assert_int_equal(event->flags, EVENT_TIME_READ);
    assert_int_equal(test.unparsed, 1);
}

static void fields_outlive_the_step_and_leave_a_parent_batch_alone(void **state)
{
    (void)state;
    use("{'kind':'set','fields':{'a':'old','b':'kept'}}");
    const struct event *original = feed(0, "new 7");
    AUTO_BATCH *parent = test.batch;
    test.batch = batch_fork(parent);
    use("{'kind':'match','attempts':[{'dissect':[{'name':'a'},' ',{'name':'c','type':'float'}]}]}");
    run_step();
    use("{'kind':'json'}");
    AUTO_BUFFER out = { 0 };
    json_write_members(&out, original->fields, original->count);
    json_write_members(&out, test.batch->events->fields, test.batch->events->count);
    assert_string_equal(buffer_text(&out),
                        ",\"a\":\"old\",\"b\":\"kept\",\"a\":\"new\",\"b\":\"kept\",\"c\":7.0");
}

static void remembering_the_last_time_never_changes_an_answer(void **state)
{
    (void)state;
    g_autofree char *error = NULL;
    struct time_layout *layout =
        time_layout_new(json_literal(&test.arena, "{'zone':'Asia/Tokyo'}"), &error);
    struct time_reader warm = { .layout = layout, .previous_ns = TIME_NONE };
    struct span usual = span_of(arena_text(&test.arena, SPAN("2024-03-05T14:07:09.250123+01:00")));
    for (size_t at = 0; at < usual.len; at++) {
        for (const char *byte = "01569:/x "; *byte != '\0'; byte++) {
            char *changed = arena_text(&test.arena, usual);
            changed[at] = *byte;
            struct time_reader cold = { .layout = layout, .previous_ns = TIME_NONE };
            int64_t warm_ns = 0, cold_ns = 0;
            assert_true(time_read(&warm, usual, &(int64_t){ 0 }));
            assert_int_equal(time_read(&warm, span_of(changed), &warm_ns),
                             time_read(&cold, span_of(changed), &cold_ns));
            assert_int_equal(warm_ns, cold_ns);
        }
    }
    time_layout_free(layout);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_repeated_hour_follows_the_previous_event_without_waiting,
                                  tear_down),
        cmocka_unit_test_teardown(a_batch_that_starts_in_a_repeated_hour_asks_the_batch_before_it,
                                  tear_down),
        cmocka_unit_test_teardown(with_no_previous_event_a_recent_write_decides, tear_down),
        cmocka_unit_test_teardown(a_failed_parser_changes_only_the_error_and_an_unread_time,
                                  tear_down),
        cmocka_unit_test_teardown(fields_outlive_the_step_and_leave_a_parent_batch_alone,
                                  tear_down),
        cmocka_unit_test_teardown(remembering_the_last_time_never_changes_an_answer, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
