/* The part of markus doctor that runs in a child, with or without the library. */
#ifndef MARKUS_COMMAND_PROBE_H
#define MARKUS_COMMAND_PROBE_H

/* What markus_feature is asked. */
static const struct {
    const char *name, *label;
} features[] = {
    {"kernel", "scan kernel"},
    {"tracker", "write tracker"},
    {"guards", "guard pages"},
    {"marker", "parallel marker"},
};

/* Prints what it finds as lines of "name=value": "attack" (succeeded or prevented) and, if the
 * library is loaded, "version", "active", "reclaimed" and the features. */
void probe_run(void);

#endif
