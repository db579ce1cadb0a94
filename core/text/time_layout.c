#include "text/time_layout.h"

#include "base/error.h"
#include "event/options.h"

enum { LONGEST_SHORTHAND = sizeof "%a %b %e %H:%M:%S %Y" };

const char *time_shorthand(char letter)
{
    static const char *const meanings[256] = {
        ['c'] = "%a %b %e %H:%M:%S %Y",
        ['D'] = "%m/%d/%y",
        ['F'] = "%Y-%m-%d",
        ['R'] = "%H:%M",
        ['T'] = "%H:%M:%S",
        ['h'] = "%b",
        ['L'] = "%3f",
        ['N'] = "%9f",
        ['t'] = "%3s",
    };
    return meanings[(unsigned char)letter];
}

static bool is_known(struct time_directive directive)
{
    if (directive.letter == '\0')
        return false;
    if (directive.detail == '\0')
        return strchr("YymndejHkIlMSfpaAbBzZsE+", directive.letter) != NULL;
    if (directive.letter == 'f')
        return directive.detail >= '1' && directive.detail <= '9';
    if (directive.letter == 's')
        return strchr("369", directive.detail) != NULL;
    return directive.letter == 'z' && directive.detail == ':';
}

/* Recurses once, for a shorthand. */
static bool add_directives(struct time_format *format, const char *text, char **error)
{
    for (const char *at = text; *at != '\0'; at++) {
        const char *start = at;
        if (*at != '%' || *++at == '%') {
            format->directives[format->count++] = (struct time_directive){ 0, *at };
        } else if (time_shorthand(*at) != NULL) {
            add_directives(format, time_shorthand(*at), error);
        } else {
            struct time_directive directive = { 0 };
            if (is_digit(*at) || *at == ':')
                directive.detail = *at++;
            directive.letter = *at;
            if (!is_known(directive))
                return fail(error,
                            "the time format \"%s\" has no meaning for \"%.*s\"; a format looks "
                            "like \"%%Y-%%m-%%d %%H:%%M:%%S.%%f %%z\"",
                            text, (int)(at - start) + 1, start);
            format->directives[format->count++] = directive;
            if (directive.letter == 's' && g_str_has_prefix(at, "s.%f"))
                at += strlen(".%f"); /* an epoch number includes its fraction */
        }
    }
    return true;
}

static bool compile_formats(struct time_layout *layout, struct value formats, char **error)
{
    struct value usual[] = { value_string(SPAN("%+")), value_string(SPAN("%E")) };
    if (formats.len == 0)
        formats = (struct value){ .items = usual, .len = G_N_ELEMENTS(usual) };
    layout->formats = arena_alloc(&layout->arena, formats.len * sizeof *layout->formats);
    for (uint32_t i = 0; i < formats.len; i++) {
        const struct value *text = &formats.items[i];
        if (text->kind != VALUE_STRING || text->len == 0)
            return fail(error, "a time format must be a string that is not empty");
        size_t room = (size_t)text->len * LONGEST_SHORTHAND * sizeof(struct time_directive);
        layout->formats[i] = (struct time_format){ arena_alloc(&layout->arena, room), 0 };
        if (!add_directives(&layout->formats[i], text->text, error))
            return false;
    }
    layout->format_count = formats.len;
    return true;
}

static bool copy_months(struct time_layout *layout, struct value months, char **error)
{
    bool valid = months.len == 0 || months.len == 12;
    for (uint32_t i = 0; valid && i < months.len; i++) {
        const struct value *names = &months.items[i];
        valid = names->kind == VALUE_ARRAY;
        for (uint32_t j = 0; valid && j < names->len; j++)
            valid = names->items[j].kind == VALUE_STRING && names->items[j].len > 0;
    }
    if (!valid)
        return fail(error, "months must name all twelve months, from January on");
    layout->months = value_copy(&layout->arena, &months);
    return true;
}

static bool find_abbreviations(struct time_layout *layout, struct value zones, char **error)
{
    layout->abbreviations = arena_alloc(&layout->arena, zones.len * sizeof *layout->abbreviations);
    for (uint32_t i = 0; i < zones.len; i++) {
        const char *text = arena_text(&layout->arena, name_span(&zones.members[i].name));
        const struct zone *zone = zone_option(option_text(&zones, text), "", error);
        if (zone == NULL)
            return false;
        layout->abbreviations[i] = (struct abbreviation){ span_of(text), zone };
    }
    layout->abbreviation_count = zones.len;
    return true;
}

struct time_layout *time_layout_new(const struct value *options, char **error)
{
    struct time_layout *layout = g_new0(struct time_layout, 1);
    layout->year = (int)CLAMP(option_integer(options, "year"), 0, 9999);
    layout->zone = zone_option(option_text(options, "zone"), "local", error);
    if (layout->zone != NULL && compile_formats(layout, option_list(options, "formats"), error) &&
        copy_months(layout, option_list(options, "months"), error) &&
        find_abbreviations(layout, option_object(options, "abbreviations"), error))
        return layout;
    time_layout_free(layout);
    return NULL;
}

void time_layout_free(struct time_layout *layout)
{
    if (layout != NULL)
        arena_free(&layout->arena);
    g_free(layout);
}
