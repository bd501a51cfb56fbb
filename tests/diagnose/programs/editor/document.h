// A program of several files, with planted bugs. The tests find its lines by their marks.
#pragma once

#include <map>
#include <string>

struct Document {
    explicit Document(const char *name) : title(name), text(new char[100]()) // text allocated
    {
    }
    virtual ~Document()
    {
        delete[] text; // text freed
    }
    virtual int pages() const;

    std::string title;
    char *text;
    int revision = 7;
    Document *parent = this;
};

extern std::map<int, Document *> open_documents;
extern Document *last_opened;

Document *open_document(int id, const char *name);
void close_document(int id);
