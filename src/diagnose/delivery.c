#include "diagnose/delivery.h"

#include "base/options.h"
#include "base/report.h"
#include "base/sys.h"
#include "os/output.h"
#include "os/sandbox.h"

#include <endian.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define JOURNAL_SOCKET "/run/systemd/journal/socket"
#define MOST_JOURNAL_BYTES (128 * KIB)
#define READER_PATIENCE_NS (2 * NS_PER_S)

void deliver_to_stderr(const char *text)
{
    /* A pipe that has any room takes a piece of this size without blocking. */
    char piece[PIPE_BUF + 1];
    struct timespec left = timespec_from_ns(READER_PATIENCE_NS); /* the kernel counts it down */
    for (; *text; text += strlen(piece)) {
        struct pollfd wanted = {STDERR_FILENO, POLLOUT, 0};
        if (sandbox_allows(EXTRA_REPORTS) && !sys(ppoll, &wanted, 1, &left, NULL, 0))
            return;
        snprintf(piece, sizeof piece, "%.*s", PIPE_BUF, text);
        report_text(piece);
    }
}

/* A setuid program's user chooses its working directory. */
static bool may_write_to(const char *path)
{
    return *path == '/' || !getauxval(AT_SECURE);
}

static bool succeeded(long error, const char *what, const char *path)
{
    char line[REPORT_BYTES];
    if (!error)
        return true;
    snprintf(line, sizeof line, "markus: cannot write %s %s: %s\n", what, path,
             report_error_name(error));
    deliver_to_stderr(line);
    return false;
}

static bool append(enum option_id id, const struct writer *text)
{
    const char *path = option_text(id);
    return *path &&
           succeeded(may_write_to(path) ? output_to_file(path, O_APPEND, text->text, text->used)
                                        : -EPERM,
                     option_table[id].name, path);
}

/* In the journal's native protocol, a field of several lines is given with its length. */
static long send_to_journal(const char *path, const struct writer *text,
                            const struct finding *finding)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!sandbox_allows(EXTRA_REPORTS) || !may_write_to(path))
        return -EPERM;
    if ((size_t)snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
        sizeof address.sun_path)
        return -ENAMETOOLONG;

    char bytes[REPORT_BYTES], kind[FINDING_KIND_BYTES];
    struct writer fields = {.text = bytes, .size = sizeof bytes};
    finding_kind(finding, kind);
    writer_put(&fields, "PRIORITY=3\nMARKUS_KIND=%s\nSYSLOG_IDENTIFIER=", kind);
    writer_put_plain(&fields, finding->name);
    writer_put(&fields, "\nMESSAGE\n");
    size_t length = min_size(text->used - 1, MOST_JOURNAL_BYTES);
    uint64_t stated = htole64(length);
    struct iovec parts[] = {
        {fields.text, fields.used}, {&stated, sizeof stated}, {text->text, length}, {"\n", 1}};
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = sizeof address,
                             .msg_iov = parts,
                             .msg_iovlen = COUNT(parts)};

    long fd = sys(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fd;
    long sent = sys(sendmsg, fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    sys(close, fd);
    return sent < 0 ? sent : 0;
}

bool deliver_record(const struct writer *record)
{
    return append(OPT_error_file, record);
}

bool deliver_report(const struct writer *text, const struct finding *finding)
{
    const char *socket = option(journal_socket) ? option_text(OPT_journal_socket) : JOURNAL_SOCKET;
    bool in_file = append(OPT_report_file, text);
    bool in_journal = option(report_journal) && succeeded(send_to_journal(socket, text, finding),
                                                          "to the journal at", socket);
    return in_file || in_journal;
}
