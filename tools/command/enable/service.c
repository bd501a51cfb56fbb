#include "service.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/support.h"
#include "common/wrappers.h"

char **units_search_path(enum kind kind)
{
    static const char *const parents[] = {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"};
    static const char *const generated[] = {"generator.early", "generator", "generator.late"};
    const char *runtime = kind == USER_UNIT ? getenv("XDG_RUNTIME_DIR") : "/run";
    char **folders = NULL;
    size_t count = 0;
    if (kind == USER_UNIT) {
        *ARRAY_APPEND(folders, count) = text_format("%s/systemd/user", folder_of_configuration());
        *ARRAY_APPEND(folders, count) = text_format("%s/systemd/user", folder_of_data());
    }
    for (size_t i = 0; i < COUNT_OF(parents); i++)
        *ARRAY_APPEND(folders, count) = text_format("%s%s/systemd/%s", target_root, parents[i],
                                                    kind == USER_UNIT ? "user" : "system");
    for (size_t i = 0; runtime && i < COUNT_OF(generated); i++)
        *ARRAY_APPEND(folders, count) =
            text_format("%s%s/systemd/%s", target_root, runtime, generated[i]);
    return array_extend(folders, count, sizeof *folders);
}

char *unit_template(const char *name)
{
    const char *at = strchr(name, '@');
    return at && strcmp(at + 1, SERVICE_SUFFIX) != 0
               ? text_format("%.*s@" SERVICE_SUFFIX, (int)(at - name), name)
               : NULL;
}

void units_list(enum kind kind, const char *typed, struct targets *targets)
{
    char *instance =
        text_format("%s%s", typed, text_ends_with(typed, SERVICE_SUFFIX) ? "" : SERVICE_SUFFIX);
    const char *template = strchr(typed, '/') ? NULL : unit_template(instance);
    for (char **folder = units_search_path(kind); *folder; folder++)
        for (char **path = folder_list(*folder, "*" SERVICE_SUFFIX); *path; path++) {
            targets_add(targets, (struct target){kind, text_format("%s", path_name(*path)), *path});
            if (template && strcmp(template, path_name(*path)) == 0)
                targets_add(targets, (struct target){kind, instance, *path});
        }
}

static bool is_masked(const struct target *target)
{
    return target->source && strcmp(link_read_at("%s", target->source), "/dev/null") == 0;
}

struct target unit_resolve(struct target target)
{
    const char *link = target.source ? link_read_at("%s", target.source) : "";
    if (!*link)
        return target;
    if (is_masked(&target))
        fail("%s is masked, so it never runs", target.name);
    if (link[0] == '/')
        target.source = text_format("%s%s", target_root, link);
    if (text_ends_with(link, SERVICE_SUFFIX) && !strchr(target.name, '@') && !strchr(link, '@'))
        target.name = text_format("%s", path_name(link));
    return target;
}

struct target unit_locate(struct target target)
{
    const char *names[] = {target.name, unit_template(target.name)};
    target.source = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && names[i]; i++)
        for (char **folder = units_search_path(target.kind); *folder && !target.source; folder++) {
            char *path = text_format("%s/%s", *folder, names[i]);
            target.source = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) ? NULL : path;
        }
    if (is_masked(&target))
        target.source = NULL;
    target.source = unit_resolve(target).source;
    return target;
}

static void read_unit_file(const char *path, struct service *service)
{
    char *text = path ? file_read(path) : NULL, *joined = NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, " \t");
        line[strcspn(line, "\r")] = '\0';
        if (*line == '#' || *line == ';')
            continue;
        text_append(&joined, "%s", line);
        if (text_ends_with(joined, "\\")) {
            *strrchr(joined, '\\') = ' ';
            continue;
        }
        char *key = text_format("%.*s", (int)strcspn(joined, "= \t"), joined);
        if (line_value(joined, key))
            *ARRAY_APPEND(service->settings, service->count) =
                (struct setting){key, line_value(joined, key), path};
        joined = NULL;
    }
}

struct drop_ins {
    char **paths;
    size_t count;
};

static void add_drop_ins(struct drop_ins *found, const char *folder, const char *unit)
{
    for (char **path = folder_list(text_format("%s/%s.d", folder, unit), "*.conf"); *path; path++) {
        bool hidden = strcmp(path_name(*path), SERVICE_DROP_IN) == 0;
        for (size_t i = 0; i < found->count; i++)
            hidden |= strcmp(path_name(*path), path_name(found->paths[i])) == 0;
        if (!hidden)
            *ARRAY_APPEND(found->paths, found->count) = *path;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(path_name(*(char *const *)a), path_name(*(char *const *)b));
}

struct service service_read(const struct target *target)
{
    struct drop_ins drop_ins = {0};
    for (char **folder = units_search_path(target->kind); *folder; folder++) {
        add_drop_ins(&drop_ins, *folder, target->name);
        if (unit_template(target->name))
            add_drop_ins(&drop_ins, *folder, unit_template(target->name));
        /* "a-b-c.service" also takes those of "a-b-.service" and "a-.service". */
        for (int end = (int)strcspn(target->name, "@"); end > 1; end--)
            if (target->name[end - 1] == '-')
                add_drop_ins(&drop_ins, *folder,
                             text_format("%.*s" SERVICE_SUFFIX, end, target->name));
        add_drop_ins(&drop_ins, *folder, "service");
    }
    if (drop_ins.count)
        qsort(drop_ins.paths, drop_ins.count, sizeof *drop_ins.paths, by_name);
    struct service service = {0};
    read_unit_file(target->source, &service);
    for (size_t i = 0; i < drop_ins.count; i++)
        read_unit_file(drop_ins.paths[i], &service);
    return service;
}

struct service service_select(const struct service *service, const char *key)
{
    struct service selected = {0};
    for (size_t i = 0; i < service->count; i++) {
        if (strcmp(service->settings[i].key, key) != 0)
            continue;
        if (*service->settings[i].value)
            *ARRAY_APPEND(selected.settings, selected.count) = service->settings[i];
        else
            selected = (struct service){0};
    }
    return selected;
}

const char *service_value(const struct service *service, const char *key)
{
    struct service selected = service_select(service, key);
    return selected.count ? selected.settings[selected.count - 1].value : NULL;
}

bool service_is_on(const struct service *service, const char *key)
{
    const char *value = service_value(service, key);
    return value && !is_called(value, "0|[Nn]?([Oo])|[Ff]?(alse|ALSE)|[Oo][Ff][Ff]");
}

char **service_words(const struct service *service, const char *key)
{
    struct service selected = service_select(service, key);
    char *all = text_format("%s", "");
    for (size_t i = 0; i < selected.count; i++)
        text_append(&all, " %s", selected.settings[i].value);
    return words_of(all);
}

char **service_command(const struct service *service)
{
    const char *line = service_value(service, "ExecStart");
    return words_of(line ? line + strspn(line, "@-:+!") : "");
}

bool service_is_umbrella(const struct service *service)
{
    const char *program = *service_command(service);
    return !program || is_called(program, "true");
}

static bool is_member(const struct target *unit, const struct target *whole, bool is_umbrella)
{
    if (unit_template(unit->name) && strcmp(unit_template(unit->name), whole->name) == 0)
        return true;
    if (!is_umbrella)
        return false;
    struct service service = service_read(unit);
    return words_have(service_words(&service, "PartOf"), whole->name) ||
           words_have(service_words(&service, "BindsTo"), whole->name) ||
           strcmp(unit->name, text_format("%s@" SERVICE_SUFFIX, target_stem(whole))) == 0 ||
           /* Such as openvpn-server@. */
           (text_starts_with(unit->name, text_format("%s-", target_stem(whole))) &&
            text_ends_with(unit->name, "@" SERVICE_SUFFIX));
}

void unit_add_members(struct target target, struct targets *members)
{
    target = unit_locate(target);
    struct service service = service_read(&target);
    bool is_umbrella = target.source && service_is_umbrella(&service);
    struct targets all = {0};
    units_list(target.kind, "", &all);
    for (size_t i = 0; i < all.count; i++) {
        if (is_masked(&all.each[i]))
            continue;
        struct target unit = unit_resolve(all.each[i]);
        size_t before = members->count;
        if (is_member(&unit, &target, is_umbrella))
            targets_add(members, unit);
        if (members->count > before)
            unit_add_members(unit, members);
    }
}
