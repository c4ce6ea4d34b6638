#include <fmt/format.h>
#include <fmt/ranges.h>
#include <map>
#include <pugixml.hpp>
#include <sstream>
#include <string>
#include <utility>
#include <vector>
#include "harness/report/console.h"
#include "harness/report/documents.h"

namespace rankcheck {
namespace {

std::string headline(const Json& subject) {
  std::vector<std::string> faults;
  for (const Json& finding : subject["findings"]) {
    faults.push_back(
        fmt::format("{} ({})", finding.value("property", ""), finding.value("cause", "")));
  }
  return subject["reason"].is_string() ? subject["reason"].get<std::string>()
                                       : fmt::format("{}", fmt::join(faults, ", "));
}

}  // namespace

std::string junit_report(const Json& report) {
  static const std::map<std::string, std::pair<const char*, const char*>> element_and_count{
      {"fail", {"failure", "failures"}},
      {"error", {"error", "errors"}},
      {"inconclusive", {"skipped", "skipped"}}};
  const Json subjects = with_printable_text(report["subjects"]);
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  suite.append_attribute("name") = "rankcheck";
  suite.append_attribute("tests") = subjects.size();
  for (const auto& [verdict, names] : element_and_count) suite.append_attribute(names.second) = 0;
  pugi::xml_node seed = suite.append_child("properties").append_child("property");
  seed.append_attribute("name") = "seed";
  seed.append_attribute("value") = report["seed"].dump();
  for (const Json& subject : subjects) {
    pugi::xml_node test = suite.append_child("testcase");
    test.append_attribute("classname") = "rankcheck";
    test.append_attribute("name") = subject.value("label", "");
    test.append_attribute("time") = fmt::format("{:.3f}", subject.value("seconds", 0.0));
    const auto names = element_and_count.find(subject["verdict"]);
    if (names == element_and_count.end()) {
      if (!subject["findings"].empty())
        test.append_child("system-out").text() = describe_problems(subject);
      continue;
    }
    pugi::xml_attribute count = suite.attribute(names->second.second);
    count = count.as_int() + 1;
    pugi::xml_node problem = test.append_child(names->second.first);
    problem.append_attribute("message") = headline(subject);
    problem.text() = describe_problems(subject);
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace rankcheck
