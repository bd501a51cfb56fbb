/* reload_yaml FILE: loads each document with libyaml, and writes it out again. */
#include <stdio.h>
#include <yaml.h>

int main(int argc, char **argv)
{
    FILE *input = argc == 2 ? fopen(argv[1], "r") : NULL;
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    if (!input || !yaml_parser_initialize(&parser) || !yaml_emitter_initialize(&emitter))
        return 2;
    yaml_parser_set_input_file(&parser, input);
    yaml_emitter_set_output_file(&emitter, stdout);
    for (;;) {
        yaml_document_t document;
        if (!yaml_parser_load(&parser, &document))
            return 1;
        if (!yaml_document_get_root_node(&document))
            return !yaml_emitter_close(&emitter);
        if (!yaml_emitter_dump(&emitter, &document))
            return 1;
    }
}
