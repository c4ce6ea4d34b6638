// Any bytes are either refused as a case file, or are a case that survives being written, and whose
// numbers can be made.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "harness/case/shape.h"
#include "harness/case/values.h"
#include "harness/plan/completion.h"
#include "harness/store/case_file.h"

namespace rankcheck {
namespace {

// Between them, the inputs of the stored cases and every other kind.
std::vector<Space> spaces() {
  const Input scale = shared("scale", {}, between(1, 100));
  const std::vector<Signature> signatures{
      {.inputs = {rows("image", {"d"}, {.unit = true}), rows("text", {"d"}, {.unit = true}),
                  scale}},
      {.inputs = {rows("x", {"d"})}, .output = Signature::Output::all_rows},
      {.inputs = {rows("x", {"d", 2}), shared("w", {"d"}), labels("y", 3), tokens("t", "d", 9, 0),
                  choice("k", one_of({false, true}))}}};
  std::vector<Space> all;
  all.reserve(signatures.size());
  for (const Signature& signature : signatures) all.push_back(make_space(signature, {}, true, {}));
  return all;
}

void make_numbers(const Case& stored, const Space& space) {
  constexpr double kQuick = 1 << 12;
  Case test_case;
  try {
    test_case = completed(stored, space);
  } catch (const UsageError&) {
    return;
  }
  if (input_elements(space.signature, test_case) * test_case.world_size() < kQuick) {
    make_batch(space.signature, test_case);
  }
}

}  // namespace
}  // namespace rankcheck

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rankcheck;
  static const int file = memfd_create("case", 0);
  static const std::vector<Space> all = spaces();
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) < 0) std::abort();
  Case read;
  try {
    read = read_case_file("/proc/self/fd/" + std::to_string(file)).test_case;
  } catch (const UsageError&) {
    return 0;
  }
  if (case_from_json(Json::parse(readable_json(case_to_json(read)))) != read) std::abort();
  for (const Space& space : all) make_numbers(read, space);
  return 0;
}
