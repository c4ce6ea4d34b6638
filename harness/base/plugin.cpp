#include "harness/base/plugin.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

std::filesystem::path path_of(std::string_view name) {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&path_of), &own);
  return std::filesystem::path(own.dli_fname)
      .replace_filename(fmt::format("librankcheck_{}.so", name));
}

}  // namespace

bool has_plugin(std::string_view name) {
  return std::filesystem::exists(path_of(name));
}

void* load_plugin(std::string_view name) {
  void* handle = dlopen(path_of(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw UsageError(fmt::format("cannot load {}: {}", name, dlerror()));
  return handle;
}

}  // namespace rankcheck
