/* Reading text such as: level=warn msg="disk full" retry */
#pragma once

#include "event/value.h"

/* Reads padded text such as [origin ip="192.0.2.1"][meta n="7"] as an object of objects. The values
 * of a repeated name make an array. False if the text is anything else. */
bool pairs_read_sections(struct span text, struct arena *arena, struct value *object);
