#include "python/native/frames.h"

#include <fmt/format.h>
#include <frameobject.h>

#include <unordered_map>

namespace rankcheck::python {
namespace {

// See rankcheck._origins.Origin.
struct Origin {
  py::object code;  // Held, so that its address stays its own.
  std::string users_file;
  bool is_machinery = false;
  bool is_harness = false;
  bool is_module = false;
  std::uint32_t checksum = 0;
};

PyFrameObject* raw(const py::object& frame) {
  return reinterpret_cast<PyFrameObject*>(frame.ptr());
}

// Valid until the next call.
const Origin& origin_of(const py::object& frame) {
  constexpr std::size_t kMostKept = 4096;  // A subject may compile new code in every case.
  static auto& known = *new std::unordered_map<PyObject*, Origin>;
  const auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw(frame))));
  if (const auto found = known.find(code.ptr()); found != known.end()) return found->second;
  const py::object origin = py::module_::import("rankcheck._origins").attr("origin_of")(code);
  if (known.size() == kMostKept) known.clear();
  return known[code.ptr()] = {.code = code,
                              .users_file = origin.attr("users_file").cast<std::string>(),
                              .is_machinery = origin.attr("is_machinery").cast<bool>(),
                              .is_harness = origin.attr("is_harness").cast<bool>(),
                              .is_module = origin.attr("is_module").cast<bool>(),
                              .checksum = origin.attr("checksum").cast<std::uint32_t>()};
}

py::object innermost_frame() {
  return py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
}

py::object caller_of(const py::object& frame) {
  return py::reinterpret_steal<py::object>(
      reinterpret_cast<PyObject*>(PyFrame_GetBack(raw(frame))));
}

}  // namespace

CallOrigin current_origin() {
  CallOrigin call;
  for (py::object frame = innermost_frame(); frame; frame = caller_of(frame)) {
    const Origin& origin = origin_of(frame);
    // Beyond the harness's own frames lies whatever has started the check.
    if (origin.is_module || (origin.is_harness && !call.place.file.empty())) break;
    if (origin.users_file.empty()) continue;
    (call.place.file.empty() ? call.place : call.called_from) = {
        .file = origin.users_file, .line = PyFrame_GetLineNumber(raw(frame))};
  }
  return call;
}

py::object subjects_frame() {
  for (py::object frame = innermost_frame(); frame; frame = caller_of(frame)) {
    const Origin& origin = origin_of(frame);
    if (origin.is_machinery) break;
    if (!origin.users_file.empty()) return frame;
  }
  return py::none();
}

std::uint64_t code_point_of(const py::object& frame) {
  if (frame.is_none()) return 0;
  static const py::handle instruction = PyUnicode_InternFromString("f_lasti");
  return (std::uint64_t{origin_of(frame).checksum} << 32U) |
         frame.attr(instruction).cast<std::uint32_t>();
}

}  // namespace rankcheck::python
