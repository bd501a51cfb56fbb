// regroup_json FILE: reads records with JsonCpp, groups them by tag and writes them, twice over.
#include <fstream>
#include <iostream>
#include <json/json.h>

int main(int argc, char **argv)
{
    for (int round = 0; round < 2; round++) {
        std::ifstream input(argc == 2 ? argv[1] : "");
        Json::Value records, groups;
        if (!Json::parseFromStream(Json::CharReaderBuilder(), input, &records, nullptr))
            return 1;
        for (const Json::Value &record : records)
            groups[record["tags"][0].asString()].append(record);
        std::cout << Json::writeString(Json::StreamWriterBuilder(), groups) << '\n';
    }
}
