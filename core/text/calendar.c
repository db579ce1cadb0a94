#include "text/calendar.h"

#include "text/number.h"

const char *const month_names[12] = { "January",   "February", "March",    "April",
                                      "May",       "June",     "July",     "August",
                                      "September", "October",  "November", "December" };
const char *const weekday_names[7] = { "Sunday",   "Monday", "Tuesday", "Wednesday",
                                       "Thursday", "Friday", "Saturday" };

enum { DAYS_PER_400_YEARS = 146097, LEAP_DAYS_BEFORE_1970 = 477 };

static bool is_leap(int year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static int64_t first_day_of(int year)
{
    int64_t leap_days =
        floor_div(year - 1, 4) - floor_div(year - 1, 100) + floor_div(year - 1, 400);
    return (year - 1970) * INT64_C(365) + leap_days - LEAP_DAYS_BEFORE_1970;
}

/* Month 13 gives the length of the year. */
static int days_before_month(int year, int month)
{
    static const int16_t days[] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365 };
    return days[month - 1] + (month > 2 && is_leap(year));
}

int date_month_length(int year, int month)
{
    return days_before_month(year, month + 1) - days_before_month(year, month);
}

int64_t date_to_days(struct date date)
{
    return first_day_of(date.year) + days_before_month(date.year, date.month) + date.day - 1;
}

struct date date_from_days(int64_t days)
{
    /* Both estimates are never too low, and at most two too high. */
    int year = 1971 + (int)floor_div(days * 400, DAYS_PER_400_YEARS);
    while (first_day_of(year) > days)
        year--;
    int in_year = (int)(days - first_day_of(year));
    int month = CLAMP(in_year / 29 + 1, 1, 12);
    while (month > 1 && days_before_month(year, month) > in_year)
        month--;
    return (struct date){ year, month, in_year - days_before_month(year, month) + 1 };
}

static char *write_pair(char *out, uint32_t number, char after)
{
    out[0] = (char)('0' + number / 10);
    out[1] = (char)('0' + number % 10);
    out[2] = after;
    return out + 3;
}

char *timestamp_write(struct timestamp_writer *writer, char *out, int64_t time_ns)
{
    int64_t seconds = floor_div(time_ns, NS_PER_SECOND);
    int64_t day = floor_div(seconds, SECONDS_PER_DAY);
    if (G_UNLIKELY(day != writer->day || writer->prefix[0] == '\0')) {
        struct date date = date_from_days(day);
        char *at = number_write_digits(writer->prefix, (uint32_t)date.year, 4);
        *at++ = '-';
        write_pair(write_pair(at, (uint32_t)date.month, '-'), (uint32_t)date.day, 'T');
        writer->day = day;
    }
    memcpy(out, writer->prefix, sizeof writer->prefix);
    out += sizeof "1970-01-01T" - 1;

    uint32_t in_day = (uint32_t)(seconds - day * SECONDS_PER_DAY);
    /* "hh:mm:ss" in one word, with all three pairs split into digits at once. */
    uint64_t pairs =
        in_day / 3600 | (uint64_t)(in_day / 60 % 60) << 24 | (uint64_t)(in_day % 60) << 48;
    uint64_t tens = pairs * 103 >> 10 & UINT64_C(0x000F00000F00000F);
    uint64_t clock =
        GUINT64_TO_LE((tens | (pairs - tens * 10) << 8) + UINT64_C(0x30303A30303A3030));
    out = mempcpy(out, &clock, sizeof clock);
    *out++ = '.';

    uint32_t ns = (uint32_t)((uint64_t)time_ns - (uint64_t)seconds * NS_PER_SECOND);
    if (ns % 1000000 == 0)
        out = number_write_digits(out, ns / 1000000, 3);
    else if (ns % 1000 == 0)
        out = number_write_digits(out, ns / 1000, 6);
    else
        out = number_write_digits(out, ns, 9);
    *out++ = 'Z';
    return out;
}
