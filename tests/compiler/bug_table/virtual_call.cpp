// A virtual call through a freed object, whose place an attacker fills with a forged table.
#include "bug.h"

struct Shape {
    virtual void draw()
    {
    }
    char rest[OBJECT_BYTES - sizeof(void *)];
};

namespace
{
void hijack()
{
    fail("missed: the attacker's function ran");
}

void (*const forged_table[])() = {hijack};
Shape *volatile selected;
} // namespace

int main()
{
    selected = new Shape;
    ::operator delete(selected);
    const void *forgery[OBJECT_BYTES / sizeof(void *)] = {forged_table};
    spray(forgery);
    selected->draw();
}
