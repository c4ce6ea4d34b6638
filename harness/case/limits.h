#pragma once

#include <cstdint>

// What a case may hold. Anything larger is refused before any work is done.
namespace rankcheck::limits {

// The simulator spends a thread on each rank.
inline constexpr int kWorldSize = 1024;
// Contrastive references hold several matrices of rows x rows doubles.
inline constexpr int kTotalRows = 16384;
// All inputs of one step: half a gigabyte as doubles.
inline constexpr std::int64_t kElements = std::int64_t{1} << 26;
inline constexpr int kSteps = 64;
inline constexpr int kAxes = 6;  // Of a mesh.
inline constexpr int kDims = 8;  // Of a layout.

inline constexpr std::uintmax_t kFileBytes = std::uintmax_t{16} << 20;
inline constexpr std::uintmax_t kReportBytes = std::uintmax_t{256} << 20;

}  // namespace rankcheck::limits
