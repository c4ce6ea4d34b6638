#include "python/native/results.h"

#include <set>
#include <string>
#include "harness/case/json.h"
#include "harness/report/console.h"
#include "harness/report/json_report.h"
#include "python/native/runtime.h"

namespace rankcheck::python {
namespace {

py::object text_of(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

py::object text_or_none(const std::string& bytes) {
  return bytes.empty() ? py::none() : text_of(bytes);
}

py::object path_or_none(const std::string& path) {
  if (path.empty()) return py::none();
  return py::module_::import("pathlib").attr("Path")(
      py::module_::import("os").attr("fsdecode")(py::bytes(path)));
}

py::tuple texts_of(const std::set<std::string>& all) {
  py::list texts;
  for (const std::string& each : all) texts.append(text_of(each));
  return texts;
}

py::tuple places_of(const Finding& finding) {
  using py::literals::operator""_a;
  py::list places;
  for (const Place& place : finding.places) {
    places.append(py::dict("file"_a = text_of(place.file), "line"_a = place.line,
                           "what"_a = text_of(place.what)));
  }
  return places;
}

// A case and the coverage are dicts with the keys of their files.
py::object dict_of(const Json& json) {
  return py::module_::import("json").attr("loads")(readable_json(json));
}

}  // namespace

py::object result_of(const Report& report) {
  using py::literals::operator""_a;
  const py::module_ types = py::module_::import("rankcheck._results");
  const SubjectResult& result = report.subjects.front();
  py::list findings;
  for (const Finding& each : result.findings) {
    findings.append(types.attr("Finding")(
        "property"_a = each.property, "cause"_a = each.cause,
        "tensor"_a = text_or_none(each.tensor), "factor"_a = text_or_none(each.factor),
        "message"_a = text_of(whole_message(each)), "case"_a = dict_of(case_to_json(each.smallest)),
        "case_file"_a = path_or_none(each.case_file),
        "script_file"_a = path_or_none(each.script_file), "axis"_a = text_or_none(each.axis),
        "places"_a = places_of(each), "repair"_a = text_or_none(each.repair)));
  }
  return types.attr("Result")(
      "name"_a = text_of(result.name), "verdict"_a = name_of(result.verdict),
      "reason"_a = text_or_none(result.reason), "seed"_a = report.seed, "cases"_a = result.cases,
      "seconds"_a = result.seconds, "findings"_a = py::tuple(findings),
      "warnings"_a = texts_of(result.warnings), "notes"_a = texts_of(result.notes),
      "coverage"_a = dict_of(json_of(result.coverage)), "text"_a = text_of(describe(result)));
}

}  // namespace rankcheck::python
