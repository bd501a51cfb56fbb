// What frontend.cpp and the passes agree on.
#ifndef MARKUS_PLUGIN_EXEMPTIONS_H
#define MARKUS_PLUGIN_EXEMPTIONS_H

namespace markus
{

// For what the source marks no_sanitize("address"): an annotation, and then a function's attribute.
inline constexpr char uncheckedAttribute[] = "markus-unchecked";

} // namespace markus

#endif
