#pragma once

#include <string>

namespace rankcheck {

// What the program prints. Control characters in the text become escapes. A reader that has gone,
// as `head` does, ends nothing: the reports and the exit status are still due.

void say(const std::string& text);

// One line on standard error, after the program's name.
void complain(const std::string& message);

}  // namespace rankcheck
