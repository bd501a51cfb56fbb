/* With the argument "wait", listens for other copies of itself until it is ended. */
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[1], "wait") != 0)
        return 0;
    /* An address without a name makes the kernel choose one. */
    struct sockaddr address = {.sa_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, &address, sizeof address.sa_family) != 0 || listen(fd, 1) != 0)
        return 1;
    puts("ready");
    fflush(stdout);
    pause();
}
