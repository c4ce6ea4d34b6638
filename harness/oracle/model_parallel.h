#pragma once

#include <string_view>

#include "harness/oracle/trial.h"

namespace rankcheck {

// Whether a subject without a mesh behaves as if its ranks held pieces of a model: all have one
// loss, and either a whole tensor's gradient is summed in backward or each uses a part of its own.
bool looks_model_parallel(Trial& trial);

inline constexpr std::string_view kDeclareAMesh =
    "it looks model-parallel, but is held to the rules of data parallelism, under which right and "
    "wrong change places. If its ranks hold pieces of a model, declare those, as in "
    R"(inputs={"x": tensor("n d"), "w": tensor("h/tp d")})";

}  // namespace rankcheck
