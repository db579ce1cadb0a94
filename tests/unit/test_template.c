#include "text/template.h"

#include "base/clock.h"
#include "json_literal.h"

#define TIME_NS INT64_C(1709647629250000000) /* 2024-03-05T14:07:09.250Z */

static struct arena arena;
static const struct origin origin = { .source = "tail", .file = "/var/log/a.log" };

static int tear_down(void **state)
{
    (void)state;
    arena_free(&arena);
    return 0;
}

static struct event event_with(const char *fields)
{
    const struct value *object = json_literal(&arena, fields);
    return (struct event){ .time_ns = TIME_NS, .fields = object->members, .count = object->len };
}

static const char *expand(const char *text, const char *options, struct event event)
{
    g_autofree char *error = NULL;
    struct path_template *pattern = template_new(text, json_literal(&arena, options), &error);
    if (pattern == NULL)
        return arena_printf(&arena, "error: %s", error);
    AUTO_BUFFER out = { 0 };
    template_expand(pattern, &event, &origin, &out);
    template_free(pattern);
    return arena_text(&arena, buffer_span(&out));
}

static void time_escapes_mean_what_they_do_in_flume(void **state)
{
    (void)state;
    assert_string_equal(
        expand("%Y %y %m %n %d %e %j %H %k %I %l %M %S %p %a %A %b %B|%c|%D %z %s %t %%", "{}",
               event_with("{}")),
        "2024 24 03 3 05 5 065 14 14 02 2 07 09 PM Tue Tuesday Mar March|Tue Mar 5 14:07:09 2024|"
        "03/05/24 +0000 1709647629 1709647629250 %");
    assert_string_equal(expand("%d %H:%M %z", "{'zone':'Pacific/Chatham'}", event_with("{}")),
                        "06 03:52 +1345");
    assert_string_equal(expand("%[localhost]", "{}", event_with("{}")), g_get_host_name());
}

static void rounding_is_in_local_time_and_spares_epoch_milliseconds(void **state)
{
    (void)state;
    struct event event = event_with("{}");
    assert_string_equal(expand("%H%M/%S %s %t", "{'round':600000}", event),
                        "1400/00 1709647200 1709647629250");
    assert_string_equal(expand("%H%M", "{'round':420000}", event), "1407");
    assert_string_equal(expand("%H%M", "{'round':21600000,'zone':'Asia/Kolkata'}", event), "1800");
}

static void a_bad_escape_or_zone_is_refused(void **state)
{
    (void)state;
    const char *bad[] = { "a%q", "a%", "%{host", "%{}", "%{a/%{b}", "%[FQDN]" };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        assert_true(g_str_has_prefix(expand(bad[i], "{}", event_with("{}")), "error: in \""));
    assert_non_null(
        strstr(expand("a", "{'zone':'Nowhere'}", event_with("{}")), "no time zone \"Nowhere\""));
}

static void what_is_missing_becomes_unknown(void **state)
{
    (void)state;
    struct event event = event_with("{'empty':'','nothing':null}");
    event.flags = EVENT_TIME_UNKNOWN;
    assert_string_equal(expand("%{empty}/%{nothing}/%{absent}/%{_peer}/%{_time}", "{}", event),
                        "Unknown/Unknown/Unknown/Unknown/Unknown");
    assert_string_equal(expand("dt=%Y-%m-%d/%H%M/%Y/%m/a-%dT%H.log", "{}", event),
                        "dt=Unknown/Unknown/Unknown/Unknown/a-Unknown.log");
}

static void a_value_stays_one_visible_name(void **state)
{
    (void)state;
    struct event event =
        event_with("{'up':'../x','dot':'.','hidden':'_a_','odd':'50%\\n\xff\xc3\xa9','n':7}");
    assert_string_equal(
        expand("%{up}/.%{dot}/%{hidden}/k=%{hidden}/%{odd}/%{n}/%{_file}", "{}", event),
        "%2E.%2Fx/.%2E/%5Fa_/k=_a_/50%25%0A%FF\xc3\xa9/7/%2Fvar%2Flog%2Fa.log");
}

static void long_values_are_shortened_and_stay_distinct(void **state)
{
    (void)state;
    g_autofree char *slashes = g_strnfill(500, '/');
    const char *names[2];
    for (int i = 0; i < 2; i++) {
        names[i] = expand("%{a}-%{a}.log", "{}",
                          event_with(arena_printf(&arena, "{'a':'%s%d'}", slashes, i)));
        assert_in_range(strlen(names[i]), 100, 254);
        assert_true(g_str_has_suffix(names[i], ".log"));
    }
    assert_string_not_equal(names[0], names[1]);
}

static struct batch *mixed_batch(void)
{
    struct batch *batch = batch_new(&origin);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int64_t time_ns = 1712340000 * NS_PER_SECOND; /* a day before Lord Howe's clocks go back */
    for (int i = 0; i < 4000; i++) {
        const char *shapes[] = { "{'a':'v%d'}", "{'b':1,'a':'v%d'}", "{'a':%d}", "{'a':[%d]}",
                                 "{'b':%d}" };
        g_auto(GStrv) halves = g_strsplit(shapes[i / 3 % 5], "%d", 2);
        struct event *event = batch_add(batch);
        *event = event_with(arena_printf(&arena, "%s%d%s", halves[0],
                                         g_rand_int_range(random, 0, 1 + i / 4), halves[1]));
        event->time_ns = time_ns += g_rand_int_range(random, -60000, 160000) * NS_PER_MS;
        event->flags = i % 97 == 0 ? EVENT_TIME_UNKNOWN : 0;
    }
    return batch;
}

static void check_partition(const struct batch *batch, const char *text, const char *options)
{
    g_autofree char *error = NULL;
    struct path_template *pattern = template_new(text, json_literal(&arena, options), &error);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree uint32_t *path_of = g_new(uint32_t, batch->count);
    g_autoptr(GHashTable) distinct = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    template_partition(pattern, batch, paths, path_of);
    for (uint32_t i = 0; i < batch->count; i++) {
        AUTO_BUFFER out = { 0 };
        template_expand(pattern, &batch->events[i], &batch->origin, &out);
        assert_string_equal(paths->pdata[path_of[i]], buffer_text(&out));
        g_hash_table_add(distinct, g_strdup(out.data));
    }
    assert_int_equal(paths->len, g_hash_table_size(distinct));
    template_free(pattern);
}

static void partitioning_gives_what_expanding_each_event_would(void **state)
{
    (void)state;
    AUTO_BATCH *batch = mixed_batch();
    const char *texts[] = { "fixed", "%{a}", "%{a}/%{b}/%d", "%H", "%d%z", "%d%H%M", "%s", "%t" };
    const char *options[] = { "{}", "{'zone':'Australia/Lord_Howe'}", "{'round':420000}",
                              "{'zone':'Australia/Lord_Howe','round':5400000}",
                              "{'round':18000000}" };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(options); j++)
            check_partition(batch, texts[i], options[j]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_escapes_mean_what_they_do_in_flume),
        cmocka_unit_test(rounding_is_in_local_time_and_spares_epoch_milliseconds),
        cmocka_unit_test(a_bad_escape_or_zone_is_refused),
        cmocka_unit_test(what_is_missing_becomes_unknown),
        cmocka_unit_test(a_value_stays_one_visible_name),
        cmocka_unit_test(long_values_are_shortened_and_stay_distinct),
        cmocka_unit_test(partitioning_gives_what_expanding_each_event_would),
    };
    return cmocka_run_group_tests(tests, NULL, tear_down);
}
