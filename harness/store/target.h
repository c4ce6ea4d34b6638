#pragma once

#include <string>

namespace rankcheck {

// A target is a file's absolute path, a module's name, or empty for a built-in.

// For a file in a git checkout, its path from the top of that, which is the same on every machine.
// Any other target is left as it is.
std::string portable_target(const std::string& target);

// Whether two targets, portable or not, are one file. One may have been written on another machine,
// or before its folder was moved. Then nothing but its name is left to go by.
bool is_same_target(const std::string& one, const std::string& other);

}  // namespace rankcheck
