#include "document.h"

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

[[gnu::noinline]] static int total_revisions()
{
    int total = 0;
    for (const auto &entry : open_documents)
        total += entry.second->revision; // revision read
    return total;
}

[[gnu::noinline]] static void touch(Document *document)
{
    document->revision = 9; // revision written
}

// A copy shares its original's text, and both free it.
[[gnu::noinline]] static void copy_and_drop()
{
    std::vector<std::unique_ptr<Document>> copies;
    copies.push_back(std::make_unique<Document>("draft")); // original made
    copies.push_back(std::make_unique<Document>(*copies[0]));
    std::printf("%p\n", static_cast<void *>(copies[0]->text));
    std::fflush(stdout);
    copies.clear(); // copies dropped
    std::puts("dropped");
}

static int act(const std::string &action, Document *document)
{
    if (action == "read" || action == "read_and_write")
        std::printf("total %d\n", total_revisions()); // total asked
    if (action == "write" || action == "read_and_write")
        touch(open_document(3, "c")), close_document(3), touch(open_documents.at(3));
    if (action == "virtual_call")
        return document->pages() + 1; // virtual call
    if (action == "virtual_call_on_global")
        return last_opened->pages() + 1; // global call
    if (action == "member")
        return document->parent->revision; // member read
    if (action == "argument")
        return std::puts(document->text) + 1; // text printed
    if (action == "second_delete")
        close_document(2); // closed again
    return 0;
}

int main(int, char **argv)
{
    std::string action = argv[1];
    if (action == "copy") {
        copy_and_drop();
        return 0;
    }
    open_document(1, "a");
    Document *document = open_document(2, "b"); // opened
    std::printf("%p\n", static_cast<void *>(document));
    std::fflush(stdout);
    close_document(2); // closed
    if (action == "null") {
        Document *volatile none = nullptr;
        return none->revision;
    }
    int status = act(action, document);
    std::puts("done");
    return status;
}
