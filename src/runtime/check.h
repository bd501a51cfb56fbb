/* The one test of a range of memory, into which each protection plugs. Compiled code reaches it
 * through markus_rt_check and the checked calls. It takes no lock until it reports. */
#ifndef MARKUS_RUNTIME_CHECK_H
#define MARKUS_RUNTIME_CHECK_H

/* Call once the protections have started. */
void check_start(void);

#endif
