/* A blocking transfer is not cut short by an audit. Without signal handlers of its own, a program
 * may count on getting all that it asked for. */
#include "bystander.h"
#include "table.h"
#include <sys/socket.h>
#include <sys/uio.h>

enum { PIECE = 16 * KIB, PIECES = 64, TOTAL = PIECE * PIECES };

static int ends[2];
static char whole[TOTAL];

static void fill_whole(void)
{
    for (int i = 0; i < PIECES; i++)
        memset(whole + i * PIECE, i, PIECE);
}

static void expect_total(ssize_t done)
{
    check(done == TOTAL, "the call moved %zd of %d bytes: %m", done, TOTAL);
}

static void *write_whole(void *unused)
{
    expect_total(write(ends[1], whole, TOTAL));
    return unused;
}

static void *writev_whole(void *unused)
{
    struct iovec parts[] = {{whole, 100000}, {whole + 100000, TOTAL - 100000}};
    expect_total(writev(ends[1], parts, COUNT(parts)));
    return unused;
}

static void *raw_write_whole(void *unused)
{
    expect_total(syscall(SYS_write, ends[1], whole, TOTAL));
    return unused;
}

static void *send_whole(void *unused)
{
    expect_total(send(ends[1], whole, TOTAL, 0));
    return unused;
}

static void read_slowly_from(void *(*writer)(void *))
{
    fill_whole();
    pthread_t thread = start(writer, NULL);
    for (int i = 0; i < PIECES; i++) {
        char piece[PIECE];
        churn(4 * MIB);
        for (ssize_t got, done = 0; done < PIECE; done += got)
            must((got = read(ends[0], piece + done, PIECE - done)) > 0);
        check(holds(piece, PIECE, i), "piece %d arrived changed", i);
    }
    join(thread);
}

CASE(pipe_write)
{
    must(pipe(ends) == 0);
    read_slowly_from(write_whole);
}

CASE(pipe_writev)
{
    must(pipe(ends) == 0);
    read_slowly_from(writev_whole);
}

CASE(raw_pipe_write)
{
    must(pipe(ends) == 0);
    read_slowly_from(raw_write_whole);
}

CASE(socket_send)
{
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    read_slowly_from(send_whole);
}

static void *receive_whole(void *unused)
{
    static char received[TOTAL];
    expect_total(recv(ends[0], received, TOTAL, MSG_WAITALL));
    check(!memcmp(received, whole, TOTAL), "the data arrived changed");
    return unused;
}

static void write_slowly_to(void *(*reader)(void *), void *argument)
{
    fill_whole();
    pthread_t thread = start(reader, argument);
    for (int i = 0; i < PIECES; i++) {
        churn(4 * MIB);
        must(write(ends[1], whole + i * PIECE, PIECE) == PIECE);
    }
    join(thread);
}

CASE(receive_waitall)
{
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    write_slowly_to(receive_whole, NULL);
}

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

static void *receive_descriptor(void *unused)
{
    char text[8] = "";
    union control control;
    struct msghdr message = {.msg_iov = (struct iovec[]){{text, 1}, {text + 1, 6}},
                             .msg_iovlen = 2,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t got = recvmsg(ends[0], &message, MSG_WAITALL);
    check(got == 4 && !strcmp(text, "abcd"), "received %zd bytes: %s", got, text);
    check(CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS,
          "the descriptor was lost");
    return unused;
}

static void let_audits_pass(void)
{
    nap(20);
    churn(32 * MIB);
}

CASE(descriptor_arrives_after_a_stop)
{
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], "ab", 2) == 2);
    pthread_t thread = start(receive_descriptor, NULL);
    let_audits_pass();
    union control control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &ends[1], sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){"cd", 2},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    must(sendmsg(ends[1], &message, 0) == 2);
    join(thread);
}

static struct mmsghdr *batch_of(char *pieces)
{
    static __thread struct mmsghdr messages[PIECES];
    static __thread struct iovec parts[PIECES];
    for (int i = 0; i < PIECES; i++) {
        parts[i] = (struct iovec){pieces + i * PIECE, PIECE};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    }
    return messages;
}

static void *send_batch(void *unused)
{
    expect_total((ssize_t)sendmmsg(ends[1], batch_of(whole), PIECES, 0) * PIECE);
    return unused;
}

CASE(batch_send)
{
    must(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    read_slowly_from(send_batch);
}

static void *receive_batch(void *raw)
{
    static char received[TOTAL];
    expect_total(PIECE * (raw ? syscall(SYS_recvmmsg, ends[0], batch_of(received), PIECES, 0, NULL)
                              : recvmmsg(ends[0], batch_of(received), PIECES, 0, NULL)));
    check(!memcmp(received, whole, TOTAL), "the data arrived changed");
    return NULL;
}

CASE(batch_receive)
{
    must(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    write_slowly_to(receive_batch, NULL);
    write_slowly_to(receive_batch, "raw");
}

CASE(bad_message_header)
{
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    churn(64 * MIB);
    must(recvmsg(ends[0], opaque(NULL), MSG_DONTWAIT) == -1 && errno == EFAULT);
    must(sendmsg(ends[0], opaque(NULL), MSG_DONTWAIT) == -1 && errno == EFAULT);
}

CASE(gathered_read_of_random_bytes)
{
    int device = open("/dev/urandom", O_RDONLY);
    need(device >= 0);
    start_churning();
    for (int i = 0; i < 32; i++)
        expect_total(readv(device, (struct iovec[]){{whole, 100}, {whole + 100, TOTAL - 100}}, 2));
    stop_churning();
}

CASE(allocation_of_shared_memory)
{
    int file = memfd_create("case", 0);
    need(file >= 0 && fallocate(file, 0, 0, PAGE) == 0);
    start_churning();
    must(fallocate(file, 0, 0, 32 * MIB) == 0);
    must((errno = posix_fallocate(file, 32 * MIB, 32 * MIB)) == 0);
    stop_churning();
    errno = 0;
    check(posix_fallocate(-1, 0, 1) == EBADF && !errno, "posix_fallocate reports errors wrongly");
}
