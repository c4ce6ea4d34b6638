#pragma once

#include <functional>
#include <string>

namespace rankcheck {

// Told what is going on, and how far the search has got, from 0 to 1.
using Progress = std::function<void(const std::string& activity, double done)>;

}  // namespace rankcheck
