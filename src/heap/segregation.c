#include "heap/segregation.h"

EXPORT THREAD_LOCAL uint64_t markus_rt_context;
THREAD_LOCAL struct context_table *my_context_table;
const struct segregation *segregation;
