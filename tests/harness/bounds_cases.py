"""What the tests of both forms of --protect=bounds share."""

import re

from harness.compiler import HERE

# What a report calls the place, and how `char *object` comes to be there with `size` bytes.
PLACES = {
    "malloc": ("heap", "char *object = opaque(malloc({size}));"),
    "local": ("stack", "_Alignas(16) char local[{size}], *object = opaque(local);"),
    "global": ("global", "static _Alignas(16) char own[{size}]; char *object = opaque(own);"),
    "calloc": ("heap", "char *object = opaque(calloc(1, {size}));"),
    "memalign": ("heap", "char *object = opaque(memalign(256, {size}));"),
    "grown": ("heap", "char *object = opaque(realloc(opaque(malloc({size} - 1)), {size}));"),
    "shrunk": ("heap", "char *object = opaque(realloc(opaque(malloc({size} + 9)), {size}));"),
    "array": ("stack", "char local[(size_t)opaque((void *){size})], *object = opaque(local);"),
    "alloca": ("stack", "char *object = opaque(__builtin_alloca((size_t)opaque((void *){size})));"),
    "data": ("global", "static char own[{size}] = {{1}}; char *object = opaque(own);"),
}


def parts(*names):
    """Each program in bounds/ with each of the parts that it can run."""
    return [
        (name, part)
        for name in names
        for part in re.findall(r"PART\((\w+)\)", (HERE / "bounds" / name).read_text())
    ]
