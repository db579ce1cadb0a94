/* The proleptic Gregorian calendar, named time zones, and RFC 3339 output. */
#pragma once

#include "base/clock.h"
#include "base/span.h"

enum { SECONDS_PER_DAY = 86400 };

struct date {
    int year, month, day; /* month and day count from 1 */
};

/* Days since 1970-01-01. */
int64_t date_to_days(struct date date);
struct date date_from_days(int64_t days);
int date_month_length(int year, int month);

extern const char *const month_names[12];
extern const char *const weekday_names[7]; /* from Sunday */

/* ffi: begin */
struct zone;

/* An IANA name, "UTC", an offset such as "+02:00", or "local" for the machine's zone. NULL if there
 * is no such zone. Zones are never freed. */
const struct zone *zone_find(const char *name);
const char *zone_name(const struct zone *zone);
/* ffi: end */

/* Seconds east of UTC at that moment. */
int32_t zone_offset(const struct zone *zone, int64_t utc_seconds);

/* A stretch of UTC seconds over which a zone's offset holds. It may hold for longer. */
struct zone_period {
    int64_t from, until;
    int32_t offset;
};

struct zone_period zone_period_at(const struct zone *zone, int64_t utc_seconds);

/* Such as "CEST". Slow: not for every event. */
const char *zone_abbreviation(const struct zone *zone, int64_t utc_seconds);

/* The UTC seconds at which the zone's clocks showed a time. They differ only in a repeated hour.
 * A time that the clocks skipped is moved forward by the length of the gap. */
struct zone_readings {
    int64_t earlier, later;
};

struct zone_readings zone_readings_of(const struct zone *zone, int64_t local_seconds);

/* As zone_find, with a message. A NULL name gives `fallback`. */
const struct zone *zone_option(const char *name, const char *fallback, char **error);

enum { LONGEST_TIMESTAMP = sizeof "2262-04-11T23:47:16.854775807Z" };

/* Remembers the last day written. All zeros to start. */
struct timestamp_writer {
    int64_t day;
    char prefix[16];
};

/* UTC, with 3, 6 or 9 decimals as the time needs. Returns the end; writes no NUL. */
char *timestamp_write(struct timestamp_writer *writer, char *out, int64_t time_ns);
