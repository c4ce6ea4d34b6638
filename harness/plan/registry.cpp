#include <utility>

#include "rankcheck/declaration.h"

namespace rankcheck {
namespace {

std::vector<Subject>& subjects() {
  static std::vector<Subject> all;
  return all;
}

std::map<std::string, Family>& families() {
  static std::map<std::string, Family> all;
  return all;
}

}  // namespace

bool register_subject(Subject subject, std::source_location where) {
  subject.place = {.file = where.file_name(), .line = static_cast<int>(where.line())};
  subjects().push_back(std::move(subject));
  return true;
}

bool register_family(Family family) {
  const std::string name = family.name;
  families().insert_or_assign(name, std::move(family));
  return true;
}

const std::vector<Subject>& registered_subjects() {
  return subjects();
}

const std::map<std::string, Family>& registered_families() {
  return families();
}

}  // namespace rankcheck
