#include "scope.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/support.h"
#include "kinds.h"

bool scope_take_flag(char ***arguments, struct scope *scope)
{
    const char *root = flag_value(arguments, "--root");
    if (root && !(target_root = realpath(root, NULL)))
        fail("cannot use --root=%s: %s", root, strerror(errno));
    if (root && strcmp(target_root, "/") == 0)
        target_root = "";
    if (root || strcmp(**arguments, "--system") == 0)
        scope->system = true;
    else if (strcmp(**arguments, "--user") == 0)
        scope->user = true;
    else
        return false;
    if (scope->user && scope->system)
        fail("--user does not go with --system or --root");
    return true;
}

struct targets scope_targets(struct scope scope, const char *typed)
{
    struct targets targets = {0};
    if (!scope.system) {
        launchers_list(&targets);
        units_list(USER_UNIT, typed, &targets);
    }
    if (!scope.user)
        units_list(SYSTEM_UNIT, typed, &targets);
    return targets;
}

struct places scope_places(struct scope scope)
{
    struct places places = {0};
    if (!scope.system) {
        session_find_places(&places);
        launchers_find_places(&places);
        units_find_places(USER_UNIT, &places);
    }
    if (!scope.user)
        units_find_places(SYSTEM_UNIT, &places);
    return places;
}
