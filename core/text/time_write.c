#include "text/time_layout.h"

#include "text/number.h"

#include <math.h>

struct local_time local_time_of(const struct zone *zone, int32_t offset, int64_t utc_seconds,
                                uint32_t ns)
{
    int64_t days = floor_div(utc_seconds + offset, SECONDS_PER_DAY);
    return (struct local_time){ zone,
                                utc_seconds,
                                offset,
                                ns,
                                days,
                                date_from_days(days),
                                (uint32_t)(utc_seconds + offset - days * SECONDS_PER_DAY) };
}

static void add_padded(struct buffer *out, int64_t number, unsigned width)
{
    buffer_advance_to(out,
                      number_write_digits(buffer_reserve(out, width), (uint32_t)number, width));
}

static void add_number(struct buffer *out, int64_t number)
{
    buffer_advance_to(out, number_write_integer(buffer_reserve(out, LONGEST_NUMBER), number));
}

static void add_name(struct buffer *out, const char *name, bool whole)
{
    buffer_add(out, whole ? span_of(name) : (struct span){ name, 3 });
}

static void add_offset(struct buffer *out, int32_t offset, bool colon)
{
    buffer_add_byte(out, offset < 0 ? '-' : '+');
    add_padded(out, abs(offset) / 3600, 2);
    if (colon)
        buffer_add_byte(out, ':');
    add_padded(out, abs(offset) / 60 % 60, 2);
}

/* The time in units of 10^-decimals seconds, starting from `whole` seconds. */
static int64_t with_decimals(int64_t whole, uint32_t ns, int decimals)
{
    uint64_t scale = 1;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    return (int64_t)((uint64_t)whole * scale + ns * scale / NS_PER_SECOND);
}

/* For a format of this file's own, whose directives have at most one byte of detail. */
static void add_format(struct buffer *out, const char *format, const struct local_time *time)
{
    for (const char *at = format; *at != '\0'; at++) {
        struct time_directive directive = { 0, *at };
        if (*at == '%') {
            directive.detail = g_ascii_isalpha(at[1]) ? '\0' : *++at;
            directive.letter = *++at;
        }
        time_write_directive(out, directive, time);
    }
}

static void add_iso8601(struct buffer *out, const struct local_time *time)
{
    add_format(out, time->ns % NS_PER_MS == 0 ? "%FT%T.%3f" : "%FT%T.%6f", time);
    add_format(out, time->offset == 0 ? "Z" : "%:z", time);
}

/* The directives that are just a number. A width of 0 means no padding. */
static bool find_number(char letter, const struct local_time *time, int64_t *number,
                        unsigned *width)
{
    uint32_t hour = time->second_of_day / 3600;
    *width = letter == 'Y' ? 4 : letter == 'j' ? 3 : strchr("nekl", letter) ? 0 : 2;
    switch (letter) {
    case 'Y':
    case 'y':
        *number = time->date.year;
        return true;
    case 'm':
    case 'n':
        *number = time->date.month;
        return true;
    case 'd':
    case 'e':
        *number = time->date.day;
        return true;
    case 'j':
        *number = time->days - date_to_days((struct date){ time->date.year, 1, 1 }) + 1;
        return true;
    case 'H':
    case 'k':
        *number = hour;
        return true;
    case 'I':
    case 'l':
        *number = (hour + 11) % 12 + 1;
        return true;
    case 'M':
        *number = time->second_of_day / 60 % 60;
        return true;
    case 'S':
        *number = time->second_of_day % 60;
        return true;
    default:
        return false;
    }
}

void time_write_directive(struct buffer *out, struct time_directive directive,
                          const struct local_time *time)
{
    char letter = directive.letter;
    int decimals = is_digit(directive.detail) ? directive.detail - '0' : letter == 'f' ? 6 : 0;
    int64_t number;
    unsigned width;
    if (letter == 0)
        buffer_add_byte(out, directive.detail);
    else if (find_number(letter, time, &number, &width))
        width ? add_padded(out, number, width) : add_number(out, number);
    else if (letter == 'b' || letter == 'B')
        add_name(out, month_names[time->date.month - 1], letter == 'B');
    else if (letter == 'a' || letter == 'A') /* the epoch was a Thursday */
        add_name(out, weekday_names[(time->days % 7 + 11) % 7], letter == 'A');
    else if (letter == 'p')
        buffer_add(out, time->second_of_day < SECONDS_PER_DAY / 2 ? SPAN("AM") : SPAN("PM"));
    else if (letter == 'f')
        add_padded(out, with_decimals(0, time->ns, decimals), (unsigned)decimals);
    else if (letter == 's' || letter == 'E')
        add_number(out, with_decimals(time->utc_seconds, time->ns, letter == 'E' ? 3 : decimals));
    else if (letter == 'z')
        add_offset(out, time->offset, directive.detail == ':');
    else if (letter == 'Z')
        add_name(out, zone_abbreviation(time->zone, time->utc_seconds), true);
    else if (letter == '+')
        add_iso8601(out, time);
    else
        add_format(out, time_shorthand(letter), time);
}

size_t time_format_ms(const struct time_layout *layout, double ms, char *out, size_t room)
{
    /* A double holds today's milliseconds to about a quarter of a microsecond. */
    int64_t us = (int64_t)floor(ms) * 1000 + llround((ms - floor(ms)) * 1000);
    int64_t seconds = floor_div(us, 1000000);
    struct local_time time = local_time_of(layout->zone, zone_offset(layout->zone, seconds),
                                           seconds, (uint32_t)(us - seconds * 1000000) * 1000);
    AUTO_BUFFER text = { 0 };
    for (size_t i = 0; i < layout->formats[0].count; i++)
        time_write_directive(&text, layout->formats[0].directives[i], &time);
    memcpy(out, buffer_span(&text).ptr, MIN(text.len, room));
    return text.len;
}
