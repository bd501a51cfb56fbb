#include "document.h"

std::map<int, Document *> open_documents;
Document *last_opened;

int Document::pages() const
{
    return revision;
}

Document *open_document(int id, const char *name)
{
    last_opened = new Document(name);        // document allocated
    open_documents.emplace(id, last_opened); // node allocated
    return last_opened;
}

// It stays in the map.
void close_document(int id)
{
    delete open_documents.at(id); // document freed
    asm volatile("");
}
