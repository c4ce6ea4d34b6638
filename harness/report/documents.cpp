#include "harness/report/documents.h"

#include <pugixml.hpp>
#include <regex>
#include "harness/base/files.h"
#include "harness/case/limits.h"
#include "harness/report/table.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

void make_printable(Json& json) {
  if (json.is_string()) {
    // XML forbids U+FFFE and U+FFFF too.
    static const std::regex no_character("\xef\xbf[\xbe\xbf]");
    json = std::regex_replace(printable(json), no_character, "\xef\xbf\xbd");
  } else if (json.is_structured()) {
    for (Json& member : json) make_printable(member);
  }
}

bool is_json_document(const Json& json, Document kind) {
  if (!json.is_object()) return false;
  if (kind == Document::stryker) {
    const Json::json_pointer writer("/framework/name");
    return json.contains(writer) && json[writer] == "rankcheck";
  }
  // A case file has a format too. Each command's report has one of these.
  constexpr std::array kFields{"subjects", "added", "kept", "accepted"};
  return json.contains("format") &&
         std::ranges::any_of(kFields, [&](const char* field) { return json.contains(field); });
}

}  // namespace

bool is_document(const std::filesystem::path& path, Document kind) {
  if (std::filesystem::file_size(path) > limits::kReportBytes) return false;
  if (kind == Document::junit) {
    pugi::xml_document xml;
    xml.load_file(path.c_str());
    const pugi::xml_node suite = xml.child("testsuites").child("testsuite");
    return suite.attribute("name").value() == std::string_view("rankcheck");
  }
  if (kind == Document::html) {
    const std::string text = read_whole_file(path);
    return text.starts_with("<!") && text.find("<title>rankcheck: ") != std::string::npos;
  }
  try {
    return is_json_document(parse_json_file(path, limits::kReportBytes), kind);
  } catch (const UsageError&) {
    return false;
  }
}

Json with_printable_text(const Json& report) {
  Json copy = Json::parse(readable_json(report));
  make_printable(copy);
  return copy;
}

}  // namespace rankcheck
