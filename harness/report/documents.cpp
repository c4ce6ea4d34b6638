#include "harness/report/documents.h"

#include <regex>
#include "harness/report/table.h"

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

}  // namespace

Json with_printable_text(const Json& report) {
  Json copy = Json::parse(readable_json(report));
  make_printable(copy);
  return copy;
}

}  // namespace rankcheck
