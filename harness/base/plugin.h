#pragma once

#include <string_view>

namespace rankcheck {

// A plugin is an optional library, librankcheck_<name>.so, that lies beside the engine.
bool has_plugin(std::string_view name);

// Returns its handle for dlsym. Throws UsageError if it, or a library that it needs, is missing.
void* load_plugin(std::string_view name);

}  // namespace rankcheck
