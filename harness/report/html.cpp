#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <inja/inja.hpp>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include "harness/report/console.h"
#include "harness/report/documents.h"
#include "harness/report/mutants.h"

namespace rankcheck {
namespace {

constexpr std::string_view kPage =
#include "report.html.inc"
    ;

std::vector<double> numbers_of(const Json& array) {
  std::vector<double> numbers;
  for (const Json& number : array.at("data"))
    numbers.push_back(number.is_number() ? number.get<double>() : std::nan(""));
  return numbers;
}

// Both on one scale, with the cells marked in which they differ most.
Json heat_maps(const std::string& title, const Json& pair) {
  constexpr double kMarkedShare = 0.1;
  const std::vector<double> expected = numbers_of(pair["expected"]);
  const std::vector<double> got = numbers_of(pair["got"]);
  double size = std::numeric_limits<double>::min();
  double worst = 0;
  for (std::size_t i = 0; i < std::min(expected.size(), got.size()); ++i) {
    size = std::max({size, std::abs(expected[i]), std::abs(got[i])});
    worst = std::max(worst, std::abs(expected[i] - got[i]));
  }
  Json maps{{"title", title}};
  for (const auto& [name, numbers] : {std::pair("expected", &expected), std::pair("got", &got)}) {
    const Json& shape = pair[name].at("shape");
    const std::size_t width = std::max<std::size_t>(
        1, numbers->size() / (shape.size() < 2 ? 1 : std::max<std::size_t>(1, shape[0])));
    Json rows = Json::array();
    for (std::size_t i = 0; i < numbers->size(); ++i) {
      const double value = (*numbers)[i];
      const bool differs =
          numbers == &got &&
          (i >= expected.size() || !(std::abs(value - expected[i]) <= kMarkedShare * worst));
      rows[i / width].push_back(
          {{"text", fmt::format("{:.4g}", std::abs(value) < 1e-14 * size ? 0 : value)},
           {"sign", value < 0 ? "low" : "high"},
           {"heat", fmt::format("{:.2f}", std::isnan(value) ? 0 : std::abs(value) / size)},
           {"differs", differs}});
    }
    maps["grids"].push_back({{"name", name}, {"rows", rows}});
  }
  return maps;
}

Json coverage_grid(const Json& subjects) {
  std::map<int, std::map<std::string, std::int64_t>> cases;
  double most = 1;
  for (const Json& subject : subjects) {
    for (const Json& cell : subject["coverage"]["cells"]) {
      most = std::max<double>(most, static_cast<double>(cases[cell["world_size"]][cell["dtype"]] +=
                                                        cell["cases"].get<std::int64_t>()));
    }
  }
  Json grid{{"world_sizes", Json::array()}, {"rows", Json::array()}};
  for (const auto& [size, counts] : cases) grid["world_sizes"].push_back(size);
  for (const char* dtype : {"float64", "float32", "float16", "bfloat16"}) {
    Json& row = grid["rows"].emplace_back(Json{{"dtype", dtype}, {"cells", Json::array()}});
    for (auto& [size, counts] : cases) {
      row["cells"].push_back(
          {{"cases", counts[dtype]},
           {"heat", fmt::format("{:.2f}", static_cast<double>(counts[dtype]) / most)}});
    }
  }
  return grid;
}

// In a box of 100 by 30, from the origin.
Json chart(const Json& progress, const char* key) {
  const double seconds = std::max(progress.back().value("seconds", 0.0), 1e-3);
  const double highest = std::max(progress.back().value(key, 0.0), 1.0);
  std::string points = "0,30";
  for (const Json& at : progress) {
    points += fmt::format(" {:.1f},{:.1f}", 100 * at.value("seconds", 0.0) / seconds,
                          30 * (1 - (at.value(key, 0.0) / highest)));
  }
  return {{"points", points}, {"last", progress.back()[key]}};
}

// Each line of a place's source, with its number and whether it is the place's own.
void number_source(Json& places) {
  for (Json& place : places) {
    Json lines = Json::array();
    int number = place.value("first_line", 0);
    for (const Json& text : place.value("source", Json::array())) {
      lines.push_back({{"number", number}, {"text", text}, {"is_own", number == place["line"]}});
      ++number;
    }
    place["source"] = lines;
  }
}

void add_pictures(Json& finding) {
  for (const char* list : {"places", "path", "pieces"}) finding.emplace(list, Json::array());
  finding.emplace("repair", Json());
  number_source(finding["places"]);
  number_source(finding["path"]);
  Json maps = Json::array();
  if (finding.contains("expected")) maps.push_back(heat_maps(finding["label"], finding));
  if (finding.contains("pair_map")) {
    const Json& map = finding["pair_map"];
    maps.push_back(
        heat_maps(fmt::format("Pair map of {} (down) and {} (across): blue attracts, orange repels",
                              map.value("rows", ""), map.value("columns", "")),
                  map));
  }
  finding["maps"] = maps;
  // The timeline replaces the list of calls that ends such a message.
  if (!finding.contains("trace")) finding["explanation"] = finding["message"];
  finding.emplace("trace", Json::array());
  finding.emplace("status", "");
}

}  // namespace

std::string html_report(const Json& report) {
  Json page = with_printable_text(report);
  page.update({{"tally", tally_line(page)},
               {"coverage", coverage_grid(page["subjects"])},
               {"charts", Json::array()},
               {"matrices", Json::array()}});
  for (const TitledTable& matrix : kill_matrices(page))
    page["matrices"].push_back({{"title", matrix.title}, {"rows", matrix.table}});
  for (Json& subject : page["subjects"]) {
    for (Json& finding : subject["findings"]) add_pictures(finding);
    for (const char* list : {"fixed", "mutants", "progress"}) subject.emplace(list, Json::array());
    subject["name"] = subject["label"];
    subject["time"] = fmt::format("{:.1f} s", subject.value("seconds", 0.0));
    subject["survivors"] = subject["mutants"];
    std::erase_if(subject["survivors"].get_ref<Json::array_t&>(),
                  [](const Json& mutant) { return mutant["status"] != "survived"; });
    const Json& progress = subject["progress"];
    if (progress.empty()) continue;
    page["charts"].push_back(
        {{"name", subject["name"]},
         {"lines", {chart(progress, "cases"), chart(progress, "features")}},
         {"until", fmt::format("{:.0f} s", progress.back().value("seconds", 0.0))}});
  }
  inja::Environment environment;
  environment.set_html_autoescape(true);
  return environment.render(kPage, inja::json(page));
}

}  // namespace rankcheck
