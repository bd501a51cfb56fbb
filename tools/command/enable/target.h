/* What `markus enable` can protect, and the files that it has changed for that. Each such file
 * carries a mark that says how to undo the change, so there is no other record to go stale.
 * These commands are brief, and free none of their strings. */
#ifndef MARKUS_COMMAND_TARGET_H
#define MARKUS_COMMAND_TARGET_H

#include <stdbool.h>
#include <stddef.h>

enum kind { LAUNCHER, USER_UNIT, SYSTEM_UNIT, SESSION };

struct target {
    enum kind kind;
    char *name;
    char *source; /* the file that defines it, where that is known */
};

struct targets {
    struct target *each;
    size_t count;
};

struct mark {
    unsigned made;   /* how many of the last parts of the file's path we created */
    unsigned extra;  /* a block: we added a newline before it; a launcher: D-Bus started it */
    unsigned digest; /* of the launcher that this one is a copy of */
};

/* A file that has our mark. */
struct place {
    struct target target;
    char *path;
    struct mark mark;
    char *without; /* its text with our change undone; NULL if it should then not exist */
    char *needs;   /* the command or library that it names, or NULL */
    char *options; /* as in MARKUS_OPTIONS, or NULL */
    const char *problem;
    bool is_aid; /* it only serves the target's other files, and need not name markus */
};

struct places {
    struct place *each;
    size_t count;
};

/* How to protect. None of these texts needs quoting, but for '%'. */
struct request {
    char *command, *library, *options;
    struct places places; /* as they are now */
    bool is_trial;        /* a plan gives no warnings */
};

/* Put before the system's folders. */
extern const char *target_root;

char *folder_of_home(void);
char *folder_of_configuration(void);
char *folder_of_data(void);

/* The user's own, and then the packages', in the order of the search. Ends with NULL. */
char **folders_of_launchers(void);

/* Adds a target, unless one of that kind and name is there. */
void targets_add(struct targets *targets, struct target target);

bool targets_have(const struct targets *targets, const struct target *target);
bool targets_equal(const struct target *one, const struct target *other);

/* Such as "system unit". */
const char *kind_in_words(enum kind kind);

/* The arguments that name exactly this target, ready for a shell. */
char *target_in_arguments(const struct target *target);

/* "sudo " if this command was given through sudo, as one that it suggests must then be; or "". */
const char *sudo_prefix(void);

/* Whether the user may mean this target by `typed`. */
bool target_is_called(const struct target *target, const char *typed);

/* Its name without ".desktop" or ".service". */
char *target_stem(const struct target *target);

const struct place *places_find(const struct places *places, const char *path);

/* The mark for a file that is about to be changed. */
struct mark mark_for(const struct places *places, const char *path);
char *mark_write(struct mark mark);

/* Fails for a mark that is damaged, or of a later format. */
struct mark mark_read(const char *line, const char *path);

/* The lines of `text`, each with its newline. Ends with NULL. */
char **lines_of(const char *text);

/* The value in "key = value", without the blanks around it; or NULL. */
char *line_value(const char *line, const char *key);

char *text_replace(const char *text, const char *old, const char *replacement);

#endif
