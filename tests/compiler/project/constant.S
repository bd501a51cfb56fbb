#define VALUE 42
    .section .rodata
    .globl from_assembly
    .balign 4
from_assembly:
    .long VALUE
    .section .note.GNU-stack, "", %progbits
