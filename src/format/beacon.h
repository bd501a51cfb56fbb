/* How a process shows from outside that markus serves its malloc: one anonymous page whose address
 * has these low 32 bits. It is readable ("r--p") while audits succeed, and inaccessible ("---p")
 * while they keep failing. /proc/PID/maps is thus enough, without the right to trace. */
#ifndef MARKUS_FORMAT_BEACON_H
#define MARKUS_FORMAT_BEACON_H

#define BEACON_LOW_BITS 0x6d6b0000u

#endif
