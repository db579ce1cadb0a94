/* Named time zones, on GLib's. Its lookups walk the whole list of transitions, so each thread
 * remembers the days that it has asked about. */
#include "text/calendar.h"

#include "base/error.h"
#include "base/thread.h"

struct zone {
    GTimeZone *rules;
    GTimeZone *far_rules; /* for times from FAR_FUTURE on */
};

/* 2037-01-01, in the last year for which zone files list transitions. A rule gives the rest. */
#define FAR_FUTURE INT64_C(2114380800)

enum { REMEMBERED_DAYS = 256 };

/* No zone changes its offset twice in one UTC day. */
struct zone_day {
    const struct zone *zone;
    int64_t day;
    int64_t change; /* the first second of `after` */
    int32_t before, after;
};

/* GLib would read "UTC+8" as POSIX does, eight hours west, and a path as a file to open. */
static bool is_misleading(const char *name)
{
    if (name[0] == '\0' || name[0] == '/' || strchr(name, '.') != NULL)
        return true;
    return strchr(name, '/') == NULL && strpbrk(name + 1, "+-") != NULL &&
           strpbrk(name, "0123456789") != NULL;
}

static struct zone *zone_load(const char *name)
{
    GTimeZone *rules = strcmp(name, "local") == 0 ? g_time_zone_new_local()
                       : is_misleading(name)      ? NULL
                                                  : g_time_zone_new_identifier(name);
    if (rules == NULL)
        return NULL;
    /* Ireland's rule makes winter the exception, with an offset of zero that GLib takes for "not
     * given". Britain's rule gives the same clock times. */
    const char *identifier = g_time_zone_get_identifier(rules);
    bool irish = g_str_has_suffix(identifier, "Dublin") || g_str_has_suffix(identifier, "Eire");
    GTimeZone *far_rules = irish ? g_time_zone_new_identifier("Europe/London") : NULL;
    struct zone *zone = g_new(struct zone, 1);
    *zone = (struct zone){ rules, far_rules ? far_rules : rules };
    return zone;
}

const struct zone *zone_find(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static GHashTable *zones;
    HOLD(&lock);
    if (zones == NULL)
        zones = g_hash_table_new(g_str_hash, g_str_equal);
    struct zone *zone = g_hash_table_lookup(zones, name);
    if (zone == NULL && (zone = zone_load(name)) != NULL)
        g_hash_table_insert(zones, g_strdup(name), zone);
    return zone;
}

/* The name of the zone file that differs from `name` only in letter case, or NULL. */
static char *respell(const char *name)
{
    const char *root = g_getenv("TZDIR") ? g_getenv("TZDIR") : "/usr/share/zoneinfo";
    g_auto(GStrv) parts = g_strsplit(name, "/", -1);
    g_autoptr(GString) path = g_string_new(root);
    for (char **part = parts; *part != NULL; part++) {
        g_autoptr(GDir) folder = g_dir_open(path->str, 0, NULL);
        const char *entry = folder ? g_dir_read_name(folder) : NULL;
        while (entry != NULL && g_ascii_strcasecmp(entry, *part) != 0)
            entry = g_dir_read_name(folder);
        if (entry == NULL)
            return NULL;
        g_string_append_printf(path, "/%s", entry);
    }
    return *parts ? g_strdup(path->str + strlen(root) + 1) : NULL;
}

const struct zone *zone_option(const char *name, const char *fallback, char **error)
{
    name = name ? name : fallback;
    const struct zone *zone = zone_find(name);
    g_autofree char *respelt = zone ? NULL : respell(name);
    if (respelt != NULL && zone_find(respelt) != NULL)
        error_set(error, "there is no time zone \"%s\"; did you mean \"%s\"?", name, respelt);
    else if (zone == NULL)
        error_set(error,
                  "there is no time zone \"%s\"; use a name such as \"Europe/Amsterdam\", an "
                  "offset such as \"+08:00\", \"UTC\" or \"local\"",
                  name);
    return zone;
}

const char *zone_name(const struct zone *zone)
{
    return g_time_zone_get_identifier(zone->rules);
}

static GTimeZone *find_interval(const struct zone *zone, int64_t utc_seconds, int *interval)
{
    GTimeZone *rules = utc_seconds < FAR_FUTURE ? zone->rules : zone->far_rules;
    *interval = g_time_zone_find_interval(rules, G_TIME_TYPE_UNIVERSAL, utc_seconds);
    return rules;
}

const char *zone_abbreviation(const struct zone *zone, int64_t utc_seconds)
{
    int interval;
    GTimeZone *rules = find_interval(zone, utc_seconds, &interval);
    return g_time_zone_get_abbreviation(rules, interval);
}

static int32_t look_up_offset(const struct zone *zone, int64_t utc_seconds)
{
    int interval;
    GTimeZone *rules = find_interval(zone, utc_seconds, &interval);
    return g_time_zone_get_offset(rules, interval);
}

static struct zone_day look_up_day(const struct zone *zone, int64_t day)
{
    int64_t low = day * SECONDS_PER_DAY, high = low + SECONDS_PER_DAY - 1;
    int32_t before = look_up_offset(zone, low), after = look_up_offset(zone, high);
    if (before == after)
        return (struct zone_day){ zone, day, low, before, after };
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (look_up_offset(zone, middle) == before)
            low = middle;
        else
            high = middle;
    }
    return (struct zone_day){ zone, day, high, before, after };
}

struct zone_period zone_period_at(const struct zone *zone, int64_t utc_seconds)
{
    static _Thread_local struct zone_day days[REMEMBERED_DAYS];
    int64_t day = floor_div(utc_seconds, SECONDS_PER_DAY);
    struct zone_day *known = &days[((uint64_t)day + (uintptr_t)zone / 2) % REMEMBERED_DAYS];
    if (known->zone != zone || known->day != day)
        *known = look_up_day(zone, day);
    if (utc_seconds < known->change)
        return (struct zone_period){ day * SECONDS_PER_DAY, known->change, known->before };
    return (struct zone_period){ known->change, (day + 1) * SECONDS_PER_DAY, known->after };
}

int32_t zone_offset(const struct zone *zone, int64_t utc_seconds)
{
    return zone_period_at(zone, utc_seconds).offset;
}

struct zone_readings zone_readings_of(const struct zone *zone, int64_t local_seconds)
{
    int32_t before = zone_offset(zone, local_seconds - SECONDS_PER_DAY);
    int32_t after = zone_offset(zone, local_seconds + SECONDS_PER_DAY);
    int64_t by_before = local_seconds - before, by_after = local_seconds - after;
    if (before == after || zone_offset(zone, by_after) != after)
        return (struct zone_readings){ by_before, by_before };
    if (zone_offset(zone, by_before) != before)
        return (struct zone_readings){ by_after, by_after };
    return (struct zone_readings){ by_before, by_after };
}
