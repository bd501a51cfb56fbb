/* Reads AppArmor's profiles, as apparmor.d(5) has them, for whether one lets a library load. */
#ifndef MARKUS_COMMAND_APPARMOR_H
#define MARKUS_COMMAND_APPARMOR_H

/* `subject` is the name of a profile, or the path of a program that one may attach to. Returns the
 * cause and the way out if the profile refuses `library`, and otherwise NULL. */
const char *apparmor_obstacle(const char *subject, const char *library);

#endif
