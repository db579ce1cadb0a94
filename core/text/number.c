#include "text/number.h"

#include <math.h>
#include <stdio.h>

char *number_write_integer(char *out, int64_t integer)
{
    uint64_t rest = integer < 0 ? 0 - (uint64_t)integer : (uint64_t)integer;
    char digits[2 * LONGEST_NUMBER];
    char *end = digits + LONGEST_NUMBER, *first = end;
    do {
        *--first = (char)('0' + rest % 10);
    } while ((rest /= 10) != 0);
    if (integer < 0)
        *--first = '-';
    memcpy(out, first, LONGEST_NUMBER);
    return out + (end - first);
}

/* Measurements mostly have a few decimals. Dividing two exact doubles rounds as strtod does, so
 * when the quotient is the number, those digits read back as it. */
static char *write_short_decimal(char *out, double number)
{
    uint32_t scale = 10;
    for (unsigned decimals = 1; decimals <= 6 && fabs(number) < 1e9; decimals++, scale *= 10) {
        double scaled = nearbyint(fabs(number) * scale);
        if (scaled / scale != fabs(number))
            continue;
        char text[2 * LONGEST_NUMBER] = "-";
        char *end = number_write_integer(text + (signbit(number) != 0), (int64_t)scaled / scale);
        *end++ = '.';
        end = number_write_digits(end, (uint32_t)((int64_t)scaled % scale), decimals);
        return mempcpy(out, text, (size_t)(end - text));
    }
    return NULL;
}

char *number_write_float(char *out, double number)
{
    char *end = write_short_decimal(out, number);
    if (end != NULL)
        return end;
    static const char *const precisions[] = { "%.15g", "%.16g", "%.17g" };
    char text[LONGEST_NUMBER];
    for (size_t i = 0; i < G_N_ELEMENTS(precisions); i++)
        if (g_ascii_strtod(g_ascii_formatd(text, sizeof text, precisions[i], number), NULL) ==
            number)
            break;
    end = mempcpy(out, text, strlen(text));
    return strpbrk(text, ".e") ? end : mempcpy(end, ".0", 2);
}

bool number_read_float(struct span text, double *number)
{
    char copy[128] = "";
    if (text.len == 0 || text.len >= sizeof copy)
        return false;
    memcpy(copy, text.ptr, text.len);
    char *end;
    *number = g_ascii_strtod(copy, &end);
    return end == copy + text.len && strspn(copy, "0123456789+-.eE") == text.len &&
           isfinite(*number);
}
