#include "harness/report/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace rankcheck {

std::string aligned(const Table& table) {
  std::vector<std::size_t> widths;
  for (const std::vector<std::string>& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : table) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("{:<{}}   ", row[i], widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string indented(const std::string& text, int spaces) {
  std::istringstream lines(text);
  std::string result;
  for (std::string line; std::getline(lines, line);) {
    result += std::string(line.empty() ? 0 : spaces, ' ') + line + '\n';
  }
  return result;
}

std::string wrapped(const std::string& text) {
  constexpr std::size_t kWidth = 96;
  std::istringstream lines(text);
  std::string result;
  for (std::string line; std::getline(lines, line);) {
    // A line with a declaration in it is there to be copied.
    while (line.size() > kWidth && line.find("={") == std::string::npos) {
      const std::size_t space = line.rfind(' ', kWidth);
      if (space == std::string::npos || space == 0) break;
      result += line.substr(0, space) + '\n';
      line.erase(0, space + 1);
    }
    result += line + '\n';
  }
  return result;
}

std::string printable(const std::string& text) {
  std::string result;
  for (const unsigned char letter : text) {
    if (std::iscntrl(letter) != 0 && letter != '\n' && letter != '\t') {
      result += fmt::format("\\x{:02x}", letter);
    } else {
      result += static_cast<char>(letter);
    }
  }
  return result;
}

}  // namespace rankcheck
