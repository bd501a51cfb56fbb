/* The part of markus doctor that runs in a child, with or without the library. */
#ifndef MARKUS_COMMAND_PROBE_H
#define MARKUS_COMMAND_PROBE_H

/* What markus_feature is asked, as X(name, label). */
#define PROBE_FEATURES(X)         \
    X("kernel", "scan kernel")    \
    X("tracker", "write tracker") \
    X("guards", "guard pages")    \
    X("marker", "parallel marker")

/* Prints what it finds as lines of "name=value": "attack" (succeeded or prevented) and, if the
 * library is loaded, "version", "active", "reclaimed" and the features. */
void probe_run(void);

#endif
