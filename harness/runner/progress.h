#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace rankcheck {

// Told what is going on, and how far the search has got, from 0 to 1.
using Progress = std::function<void(const std::string& activity, double done)>;

// The one activity that is worth a line in a log too, since what follows may take minutes.
inline constexpr std::string_view kLargeCaseDiffers = "a large case differs; trying smaller ones";

}  // namespace rankcheck
