/* A finding is one bug that a process has met: what happened, where, and the provenance of the
 * block. The library and the command both write it out, as text or as JSON, but only the command
 * has names.
 *
 * It passes between them as a record, under the rules of dangling_format.h. A file may hold many.
 *
 *   markus-finding VERSION
 *   process PID NAME
 *   program PATH
 *   argument TEXT                           one for each, after the program's name
 *   time SECONDS                            since 1970
 *   message TEXT                            the first line of the report
 *   notice                                  if it is a signal, and not known to be a bug
 *   access read|write                       if known
 *   block ADDRESS SIZE                      if known
 *   module START END BIAS PATH              any number; BIAS is a run-time less a link-time address
 *   stack here|freed|allocated THREAD FRAMES
 *   holders TOTAL                           if pointers to the block were looked for
 *   holder KIND AT IN IN_SIZE THREAD FRAMES for the first few
 *   named NAME                              the thread of the stack or holder just before
 *   end
 */
#ifndef MARKUS_FORMAT_FINDING_H
#define MARKUS_FORMAT_FINDING_H

#include "format/dangling_format.h"
#include "format/json.h"

#include <stdint.h>

#define FINDING_MAGIC "markus-finding"
#define FINDING_VERSION 1

enum { TRACE_FRAMES = 64, FINDING_HOLDERS = 8, FINDING_KIND_BYTES = 48 };
enum { FINDING_ARGUMENTS = 64, THREAD_NAME_BYTES = 16 };

/* Return addresses, innermost first. An interrupted instruction is given as its address plus one,
 * so that the byte before always belongs to the place that is meant. */
struct trace {
    uint32_t thread, depth;
    char thread_name[THREAD_NAME_BYTES]; /* empty if unknown */
    uint64_t frames[TRACE_FRAMES];
};

struct finding_module {
    uint64_t start, end, bias;
    const char *path;
};

struct finding_holder {
    enum holder_kind kind;
    uint64_t at;
    uint64_t block, size; /* of a heap block */
    struct trace trace;   /* a heap block's allocation; for a stack, its thread and the frame */
};

struct finding {
    const char *message, *name, *program;
    const char *access; /* may be NULL */
    uint64_t pid, time;
    bool notice, searched;
    uint64_t block, size;
    struct trace here, freed, allocated;
    uint64_t holder_total;
    size_t holder_count, module_count, argument_count;
    const char *arguments[FINDING_ARGUMENTS];
    struct finding_holder holders[FINDING_HOLDERS];
    struct finding_module *modules;
};

/* A freed block that was still pointed to at exit. A finding gives its process and the modules. */
struct held_block {
    uint64_t address, size;
    struct trace allocated, freed;
    struct finding_holder holder;
};

/* One level of a call. `function` and `file` are NULL where unknown. */
struct source_line {
    char *function, *file;
    unsigned long line;
};

struct names {
    /* The levels of a frame, innermost first. There is at least one. */
    size_t (*lines)(struct names *, const struct trace *, size_t frame,
                    const struct source_line **lines);
    /* The variable around an address, or NULL. */
    const char *(*variable)(struct names *, uint64_t address, uint64_t *offset);
};

void finding_write_record(struct writer *out, const struct finding *finding);
void held_write_record(struct writer *out, const struct held_block *block);

/* `names` may be NULL. The JSON is one line. */
void finding_write_text(struct writer *out, const struct finding *finding, struct names *names);
void finding_write_json(struct writer *out, const struct finding *finding, struct names *names);

/* Its stacks and its holder, for the list of dangling pointers. */
void held_write_text(struct writer *out, const struct held_block *block,
                     const struct finding *process, struct names *names);
void held_write_json(struct json *json, const struct held_block *block,
                     const struct finding *process, struct names *names);

/* The words with which the message begins, such as "double free". */
void finding_kind(const struct finding *finding, char kind[static FINDING_KIND_BYTES]);

const struct finding_module *finding_module(const struct finding *finding, uint64_t address);

/* Whether a place is in the program's own code, and not in the system's libraries or headers.
 * Either path may be NULL. */
bool place_is_own(const char *module, const char *file);

const char *holder_kind_name(enum holder_kind kind);

#endif
