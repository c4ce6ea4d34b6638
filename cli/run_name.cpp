#include "cli/run_name.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <filesystem>
#include "harness/base/random.h"
#include "harness/case/names.h"
#include "harness/plan/space.h"
#include "harness/store/target.h"

namespace rankcheck {

std::string name_of_run(const Invocation& invocation, const std::vector<Subject>& subjects) {
  const Settings& settings = invocation.settings;
  const Ranges& ranges = settings.ranges;
  // The shards of a campaign share no sequence of cases, so each may have a seed of its own.
  std::string work = fmt::format("{} {} {} {} {} {} {} {} {} {}", invocation.command,
                                 invocation.command == "fuzz" ? 0 : settings.seed, settings.cases,
                                 invocation.backend, invocation.device, invocation.only,
                                 settings.properties, ranges.world_sizes, ranges.rows,
                                 ranges.autocast ? name_of(*ranges.autocast) : "");
  for (const Dtype dtype : std::set(ranges.dtypes.begin(), ranges.dtypes.end()))
    work += name_of(dtype);
  for (const auto& [name, domain] : ranges.dims) work += name + describe(domain);
  for (const auto& [axis, sizes] : ranges.mesh) work += " mesh " + axis + describe(sizes);
  std::multiset<std::string> names;
  for (const Subject& subject : subjects) {
    // Shards may have their checkouts in different folders.
    const std::filesystem::path target = portable_target(subject.target);
    names.insert(label_for(target.is_absolute() ? target.filename() : target, subject.name));
  }
  return fmt::format("{:012x}", Random(0).at(fmt::format("{} {}", work, names)).next() >> 16);
}

}  // namespace rankcheck
