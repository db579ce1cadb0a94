/* The Lua modules and FFI headers that the build puts in the binary. */
#pragma once

/* Ends with a NULL name. The headers are all named "ffi". */
extern const struct embedded_file {
    const char *name;
    const char *text;
} embedded_files[];
