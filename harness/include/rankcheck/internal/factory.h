#pragma once

#include <functional>
#include <memory>
#include <string>

namespace rankcheck {

// Their definitions need LibTorch.
class Instance;
class Rank;
class RankHost;
class Runtime;

// Builds an implementation, once for each rank and case. Users get one from stateless() or
// stateful(); the members after `stateful` are for the runtime of another language.
struct Factory {
  std::function<std::shared_ptr<Instance>(const Rank&)> build;
  bool stateful = false;  // It is built once and called for several steps.

  std::function<std::shared_ptr<RankHost>(const Rank&)> host;
  std::function<int()> fork;  // Replaces fork(2), for a runtime that must be told of it.
  // Given a reproduction as JSON, returns a script. Throws UsageError with why there is none.
  std::function<std::string(const std::string&)> write_script;
  std::shared_ptr<Runtime> runtime;

  explicit operator bool() const { return static_cast<bool>(build); }
};

}  // namespace rankcheck
