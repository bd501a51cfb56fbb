"""Generates programs that hold many memory bugs, each with its correct twin.

One program is compiled for a list of cases, and forks twice for each: see matrix.h.
"""

import hashlib
import os
import re
import signal
from dataclasses import dataclass

from harness.compiler import build, run_built
from harness.support import BUILD


@dataclass(frozen=True)
class Touch:
    """C code that touches exactly `bytes` bytes at `char *p`, once `prepare` has filled them.

    `aligned` ones need p to be a multiple of their size, or of a wide character's.
    """

    name: str
    code: str
    write: bool
    bytes: int = 16
    prepare: str = ""
    aligned: bool = False


@dataclass(frozen=True)
class Case:
    """C statements that misbehave if `int bug` is set. `expected` is a regex for the report."""

    name: str
    body: str
    expected: str


def direct_touches():
    types = {"char": 1, "short": 2, "int": 4, "long": 8, "double": 8, "vector": 16}
    for kind, size in types.items():
        load = f"{kind} value = *({kind} *)p; keep(&value);"
        yield Touch(f"load {kind}", load, False, size)
        yield Touch(f"store {kind}", f"*({kind} *)p = ({kind}){{1}}; keep(p);", True, size)
    for name, code, write in [
        ("volatile load", "keep(*(volatile int *)p);", False),
        ("volatile store", "*(volatile int *)p = 1;", True),
        ("atomic load", "keep(__atomic_load_n((int *)p, __ATOMIC_ACQUIRE));", False),
        ("atomic store", "__atomic_store_n((int *)p, 1, __ATOMIC_RELEASE);", True),
        ("atomic add", "__atomic_fetch_add((int *)p, 1, __ATOMIC_RELAXED);", True),
        ("compare and swap", "__sync_bool_compare_and_swap((int *)p, 0, 1);", True),
    ]:
        yield Touch(name, code, write, 4, aligned=True)
    record, spare = "*(struct record *)p", "*(struct record *)opaque(buffer)"
    yield Touch("struct read", f"{spare} = {record}; keep(p);", False, 24)
    yield Touch("struct write", f"{record} = {spare}; keep(p);", True, 24)
    yield Touch("struct clear", f"{record} = (struct record){{0}}; keep(p);", True, 24)
    yield Touch("struct argument", f"take_record({record});", False, 24)
    loop = "for (size_t i = 0, end = n; i < end; i++)"
    yield Touch("loop read", f"long sum = 0; {loop} sum += p[i]; keep(sum);", False)
    yield Touch("loop write", f"{loop} p[i] = i; keep(p);", True)


PARTS = "&(struct iovec){p, n}"
MESSAGE = f"&(struct msghdr){{.msg_iov = {PARTS}, .msg_iovlen = 1}}"

# In these, p holds 15 letters and a terminator.
READERS = f"""
    memcpy(buffer, p, n); memmove(buffer, p, n); mempcpy(buffer, p, n); memccpy(buffer, p, 'z', n)
    memcmp(p, text, n); memcmp(text, p, n); bcmp(p, text, n); memmem(p, n, absent, 2)
    memchr(p, 'z', n); memrchr(p, 'z', n); rawmemchr(p, n - 16)
    strlen(p); strnlen(p, n); strdup(p); strndup(p, n); strcpy(buffer, p); stpcpy(buffer, p)
    strncpy(buffer, p, n); stpncpy(buffer, p, n); strcat(buffer, p); strncat(buffer, p, n)
    strcmp(p, text); strcmp(text, p); strncmp(p, text, n); strcasecmp(p, text)
    strncasecmp(p, text, n); strcoll(p, text); strxfrm(buffer, p, n); strchr(p, 'z')
    strrchr(p, 'z'); strchrnul(p, 'z'); strstr(p, absent); strstr(text, p); strcasestr(p, absent)
    strpbrk(p, absent); strspn(p, text); strcspn(p, absent); strtok(p, absent)
    strtok_r(p, absent, &(char *){{0}}); strsep(&(char *){{p}}, absent)
    sscanf(p, "%1s", buffer); measure(p)
    printf("%d %s", 1, p); printf(p, 0); fprintf(output, "%f %Lf %.*s", 1.0, 1.0L, 16, p)
    dprintf(sink, "%2$s %1$f", 1.0, p); sprintf(buffer, "%5s.", p); snprintf(buffer, 64, "%s.", p)
    asprintf(&(char *){{0}}, "%s", p); call_vfprintf(output, p); call_vsprintf(buffer, p)
    puts(p); fputs(p, output); fwrite(p, 1, n, output); fwrite_unlocked(p, 1, n, output)
    write(sink, p, n); pwrite(sink, p, n, 0); writev(sink, {PARTS}, 1); send(sockets[0], p, n, 0)
    sendto(sockets[0], p, n, 0, NULL, 0); sendmsg(sockets[0], {MESSAGE}, 0)
"""

WRITERS = f"""
    memcpy(p, text, n); memmove(p, text, n); mempcpy(p, text, n); memccpy(p, text, 'z', n)
    memset(p, 1, n); (bzero(p, n), p); (explicit_bzero(p, n), p)
    strcpy(p, text); stpcpy(p, text); strncpy(p, absent, n); stpncpy(p, absent, n)
    sprintf(p, "%.20s", text); snprintf(p, n, "%s", text); call_vsprintf(p, text)
    call_vsnprintf(p, text); fread(p, 1, n, input); fgets(p, n, input)
    read(zeros, p, n); pread(zeros, p, n, 0); readv(zeros, {PARTS}, 1)
    recv(socket_with_data(), p, n, 0); recvfrom(socket_with_data(), p, n, 0, NULL, NULL)
    recvmsg(socket_with_data(), {MESSAGE}, 0)
    __builtin___memcpy_chk(p, text, n, n); __builtin___memmove_chk(p, text, n, n)
    __builtin___memset_chk(p, 1, n, m * 4); __builtin___strcpy_chk(p, text, n)
    __builtin___sprintf_chk(p, 1, n, "%.20s", text)
    __builtin___snprintf_chk(p, n, 1, n, "%s", text)
"""

# In these, w is p as wide characters. A reader finds three and a terminator.
WIDE_READERS = """
    wmemcpy(wide_buffer, w, m); wmemmove(wide_buffer, w, m); wmemcmp(w, wide_text, m)
    wmemchr(w, 'z', m); wcslen(w); wcsnlen(w, m); wcsdup(w); wcscpy(wide_buffer, w)
    wcsncpy(wide_buffer, w, m); wcscat(wide_buffer, w); wcscmp(w, wide_text)
    wcsncmp(w, wide_text, m); wcscasecmp(w, wide_text); wcschr(w, 'z'); wcsrchr(w, 'z')
    wcsstr(w, wide_absent); wcsspn(w, wide_text); printf("%ls", w); fputws(w, wide_output)
    fwprintf(wide_output, L"%d %ls", 1, w); swprintf(wide_buffer, 64, L"%ls", w)
"""

WIDE_WRITERS = """
    wmemcpy(w, wide_text, m); wmemmove(w, wide_text, m); wmemset(w, 1, m); wcscpy(w, wide_text)
    wcsncpy(w, wide_absent, m); swprintf(w, m, L"%ls", wide_text)
"""


def library_touches():
    fill = 'memcpy(p, "aaaaaaaaaaaaaaa", 16);'
    wide_fill = 'memcpy(p, L"aaa", 16);'
    for calls, write, prepare, wide in [
        (READERS, False, fill, False),
        (WRITERS, True, "", False),
        ("strcat(p, text + 1); strncat(p, text, n - 2)", True, 'memcpy(p, "a", 2);', False),
        (WIDE_READERS, False, wide_fill, True),
        (WIDE_WRITERS, True, "", True),
    ]:
        for call in re.split(r"[;\n]\s*", calls.strip()):
            code = ("wchar_t *w = (wchar_t *)p; " if wide else "") + f"keep({call});"
            yield Touch(call, code, write, 16, prepare, wide)
    yield Touch("%n", 'keep(printf("a%hn", (short *)p));', True, 2)


DIRECT = list(direct_touches())
LIBRARY = list(library_touches())
TOUCHES = DIRECT + LIBRARY


def generate(cases, preamble):
    """Writes the program's source into the build folder, and returns its path."""
    lines = ['#include "matrix.h"', preamble]
    lines += [f"static void case_{i}(int bug) {{ {case.body} }}" for i, case in enumerate(cases)]
    names = ", ".join(f"case_{i}" for i in range(len(cases)))
    lines.append(f"static void (*const cases[])(int) = {{{names}}};")
    lines.append(f"int main(void) {{ return run_cases(cases, {len(cases)}); }}\n")
    text = "\n".join(lines)
    source = BUILD / "test-programs" / hashlib.sha256(text.encode()).hexdigest()[:16] / "matrix.c"
    source.parent.mkdir(parents=True, exist_ok=True)
    partial = source.with_name(f"partial-{os.getpid()}")
    partial.write_text(text)
    partial.replace(source)
    return source


def failures(cases, protect, *flags, preamble="", options="", emulator=()):
    """Builds and runs the cases. Returns a line for each missed bug and each troubled twin."""
    program = build(generate(cases, preamble), protect, "-w", *flags)
    outcomes = (
        run_built(*emulator, program, options=f"report_names=0,{options}", timeout=600)
        .check()
        .stdout.splitlines()
    )
    found = []
    for case, twin, bug in zip(cases, outcomes[::2], outcomes[1::2], strict=True):
        if twin != "0 ":
            found.append(f"twin of {case.name}: status {twin}")
        status, report = bug.split(" ", 1)
        aborted = os.WIFSIGNALED(int(status)) and os.WTERMSIG(int(status)) == signal.SIGABRT
        if not aborted or not re.match(f"markus: {case.expected}", report):
            found.append(f"{case.name}: status {bug}")
    return found
