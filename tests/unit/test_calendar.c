#include "text/calendar.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static void dates_agree_with_the_c_library(void **state)
{
    (void)state;
    for (int64_t days = -110000; days < 110000; days++) {
        time_t seconds = days * SECONDS_PER_DAY;
        struct tm expected;
        gmtime_r(&seconds, &expected);
        struct date date = date_from_days(days);
        assert_int_equal(date.year, expected.tm_year + 1900);
        assert_int_equal(date.month, expected.tm_mon + 1);
        assert_int_equal(date.day, expected.tm_mday);
        assert_int_equal(date_to_days(date), days);
        assert_int_equal(date.day == date_month_length(date.year, date.month),
                         date_from_days(days + 1).day == 1);
    }
}

static void timestamps_have_as_many_decimals_as_they_need(void **state)
{
    (void)state;
    static const struct {
        int64_t ns;
        const char *text;
    } cases[] = {
        { 0, "1970-01-01T00:00:00.000Z" },
        { -1, "1969-12-31T23:59:59.999999999Z" },
        { 1709647629250000000, "2024-03-05T14:07:09.250Z" },
        { 1709647629250001000, "2024-03-05T14:07:09.250001Z" },
        { INT64_MAX, "2262-04-11T23:47:16.854775807Z" },
        { INT64_MIN, "1677-09-21T00:12:43.145224192Z" },
    };
    struct timestamp_writer writer = { 0 };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char text[LONGEST_TIMESTAMP];
        *timestamp_write(&writer, text, cases[i].ns) = '\0';
        assert_string_equal(text, cases[i].text);
    }
}

static void offsets_are_zones_and_misleading_names_are_not(void **state)
{
    (void)state;
    assert_int_equal(zone_offset(zone_find("+05:30"), 0), 19800);
    assert_int_equal(zone_offset(zone_find("-0800"), 0), -28800);
    assert_int_equal(zone_offset(zone_find("Etc/GMT+8"), 0), -28800);
    const char *refused[] = { "", "UTC+8", "GMT-5", "Mars/Olympus", "CST", "Europe" };
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        assert_null(zone_find(refused[i]));
}

static char **list_zones(void)
{
    g_autofree char *index = NULL;
    assert_true(g_file_get_contents("/usr/share/zoneinfo/tzdata.zi", &index, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(index, "\n", -1);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (char **line = lines; *line != NULL; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 4);
        if (g_str_has_prefix(*line, "Z ") || g_str_has_prefix(*line, "L "))
            g_strv_builder_add(names, words[**line == 'Z' ? 1 : 2]);
    }
    return g_strv_builder_end(names);
}

/* zdump lists the second before each change of offset and the second after it. */
static unsigned compare_with_zdump(char *name, char *years, unsigned *wrong)
{
    char *command[] = { "zdump", "-V", "-c", years, name, NULL };
    g_autofree char *output = NULL;
    assert_true(g_spawn_sync(NULL, command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL,
                             NULL, NULL));
    const struct zone *zone = zone_find(name);
    unsigned compared = 0;
    char *rest = NULL;
    for (char *line = strtok_r(output, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest), compared++) {
        struct tm utc = { 0 };
        assert_non_null(zone);
        assert_non_null(strptime(line + strlen(name), " %a %b %d %T %Y", &utc));
        int64_t seconds = timegm(&utc), offset = g_ascii_strtoll(strrchr(line, '=') + 1, NULL, 10);
        struct zone_readings readings = zone_readings_of(zone, seconds + offset);
        if ((zone_offset(zone, seconds) != offset ||
             (readings.earlier != seconds && readings.later != seconds)) &&
            ++*wrong < 40)
            print_error("%s, but we have %d\n", line, zone_offset(zone, seconds));
    }
    return compared;
}

/* Zone files list changes up to 2037, and give a rule for the rest. */
static void every_zone_agrees_with_zdump(void **state)
{
    (void)state;
    g_auto(GStrv) names = list_zones();
    unsigned compared = 0, wrong = 0;
    for (char **name = names; *name != NULL; name++)
        compared += compare_with_zdump(*name, "2020,2041", &wrong);
    assert_true(compared > 10000);
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(timestamps_have_as_many_decimals_as_they_need),
        cmocka_unit_test(offsets_are_zones_and_misleading_names_are_not),
        cmocka_unit_test(every_zone_agrees_with_zdump),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
