#include "harness/cluster/backend.h"

#include <utility>

namespace rankcheck {
namespace {

std::map<std::string, RealBackend>& backends() {
  static std::map<std::string, RealBackend> all;
  return all;
}

}  // namespace

bool register_backend(RealBackend backend) {
  const std::string name = backend.name;
  backends().insert_or_assign(name, std::move(backend));
  return true;
}

const std::map<std::string, RealBackend>& registered_backends() {
  return backends();
}

MpiSupport& mpi_support() {
  static MpiSupport support;
  return support;
}

}  // namespace rankcheck
