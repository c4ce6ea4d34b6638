#pragma once

#include <memory>
#include <utility>

#include "harness/calls/call.h"
#include "harness/taps/tap.h"

namespace rankcheck {

// What a rank takes itself to be.
enum class Identity : std::uint8_t { actual, rank_zero, alone };

// Watches or changes what a subject does on one rank. It sees ops as the subject calls them, above
// autograd. A call is posted from within the on_op of its own op.
class RankInstrument : public Tap {
 public:
  virtual std::shared_ptr<Request> post(Call call, Transport& transport) {
    return inner ? inner->post(std::move(call), transport) : transport.post(std::move(call));
  }
  virtual Identity identity() { return inner ? inner->identity() : Identity::actual; }
  // For each input, parameter and buffer that a step begins with.
  virtual void on_leaf(const std::string& name, const at::Tensor& tensor) {
    if (inner) inner->on_leaf(name, tensor);
  }
  // For each term that the subject returns. It may be replaced.
  virtual void on_result(const std::string& name, at::Tensor& tensor) {
    if (inner) inner->on_result(name, tensor);
  }

  // If set, this one sees what the subject does under that.
  std::unique_ptr<RankInstrument> inner;
};

struct Packed;

class Instrument {
 public:
  virtual ~Instrument() = default;
  // For the thread's current rank, and one run.
  virtual std::unique_ptr<RankInstrument> attach() = 0;

  // A rank in a forked process makes a copy from the settings, and sends back what that has seen.
  using Maker = std::shared_ptr<Instrument> (*)(const Packed& settings);
  [[nodiscard]] virtual Maker maker() const = 0;
  [[nodiscard]] virtual Packed settings() const = 0;
  [[nodiscard]] virtual Packed observations() const = 0;
  virtual void add_observations(const Packed& more) = 0;
};

}  // namespace rankcheck
