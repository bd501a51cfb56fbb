/* What is wrong with the options that this user's programs would get. */
#ifndef MARKUS_COMMAND_MISTAKES_H
#define MARKUS_COMMAND_MISTAKES_H

/* Each is a new string, with a newline after each item. */
struct mistakes {
    char *files; /* the configuration files that exist */
    char *messages;
    char *notes; /* on what is valid, and may not be what was meant */
};

/* Reads MARKUS_OPTIONS, and every section of the configuration files. */
struct mistakes mistakes_find(void);

#endif
