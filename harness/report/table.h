#pragma once

#include <string>
#include <vector>

namespace rankcheck {

using Table = std::vector<std::vector<std::string>>;

// Left-aligned columns, three spaces apart. Each line ends in a newline.
std::string aligned(const Table& table);

// Puts `spaces` before each line that is not empty, and ends the last one.
std::string indented(const std::string& text, int spaces);

// Breaks lines that are too long for a terminal at their spaces.
std::string wrapped(const std::string& text);

// Control characters, but for newlines and tabs, become escapes, so that text cannot steer a
// terminal.
std::string printable(const std::string& text);

}  // namespace rankcheck
