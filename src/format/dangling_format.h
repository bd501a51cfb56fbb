/* The raw record of dangling pointers. A process writes it to the file named by the option
 * dangling_file; the markus command reads it and adds the names.
 *
 * It is text: one record per line, fields separated by one space, in this order.
 *
 *   markus-dangling VERSION
 *   process PID NAME
 *   module START END OFFSET PATH                                    (any number)
 *   block ADDRESS SIZE ALLOCATED FREED KIND AT THREAD IN IN_SIZE IN_ALLOCATED   (any number)
 *   end
 *
 * VERSION, PID, THREAD and sizes are decimal. Addresses and OFFSET are hexadecimal, with or
 * without 0x. NAME and PATH run to the end of the line. A reader skips records that it does not
 * know, and fields after the last that it knows. A file without "end" was cut short.
 *
 * module  A file mapping, as in /proc/PID/maps, in order of address. Only those at OFFSET 0 are
 *         needed: the reader finds the other segments, .bss included, from the file's headers.
 *
 * block   A freed block that is still pointed to, with one of the pointers. Each block stands once.
 *           ALLOCATED, FREED  where that happened: up to DANGLING_FRAMES_MAX return addresses,
 *                             innermost first, separated by commas; "-" if unknown. The reader
 *                             drops leading frames that lie in libmarkus.so.
 *           KIND              what holds the pointer: one of DANGLING_HOLDERS. The reader tells
 *                             "global" from "mapping" by the modules, so either word will do.
 *           AT                the address of the pointer; 0 for a register
 *           THREAD            the thread's id for "stack" and "register", and otherwise 0
 *           IN, IN_SIZE, IN_ALLOCATED  for "heap", the holding block's address, size and
 *                             allocation stack, and otherwise "0 0 -"
 *
 * For example:
 *
 *   markus-dangling 1
 *   process 4711 editor
 *   module 55d0c0a00000 55d0c0a01000 0 /usr/bin/editor
 *   block 3a0000010040 48 55d0c0a01189,55d0c0a01242 55d0c0a011d0 global 55d0c0a04028 0 0 0 -
 *   block 3a0000020000 4096 55d0c0a01189 - heap 3a0000010088 0 3a0000010080 32 55d0c0a01301
 *   end
 */
#ifndef MARKUS_FORMAT_DANGLING_FORMAT_H
#define MARKUS_FORMAT_DANGLING_FORMAT_H

#define DANGLING_MAGIC "markus-dangling"
#define DANGLING_VERSION 1
#define DANGLING_FRAMES_MAX 30

/* Every kind of holder, as X(constant, word in the file). */
#define DANGLING_HOLDERS(X)        \
    X(HOLDER_GLOBAL, "global")     \
    X(HOLDER_STACK, "stack")       \
    X(HOLDER_REGISTER, "register") \
    X(HOLDER_HEAP, "heap")         \
    X(HOLDER_MAPPING, "mapping")

enum holder_kind {
#define DANGLING_HOLDER_CONSTANT(constant, word) constant,
    DANGLING_HOLDERS(DANGLING_HOLDER_CONSTANT)
#undef DANGLING_HOLDER_CONSTANT
};

#endif
