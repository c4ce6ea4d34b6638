#pragma once

#include <vector>

namespace rankcheck {

// The order in which each rank has issued its calls. NCCL may run a rank's calls one after the
// other, even those that are not waited for, and then needs every rank to keep to one order.
class IssueOrder {
 public:
  // Returns the call's id. See Call::batch.
  int add(int rank, int batch, bool on_nccl);
  // The calls that are put into one meeting complete together.
  int new_meeting() { return meetings_++; }
  void put(int call, int meeting) { calls_[call].meeting = meeting; }

  // By id, whether a call would never complete if each held up its rank's later ones.
  [[nodiscard]] std::vector<bool> stuck_calls(bool only_on_nccl) const;

 private:
  struct Issued {
    int rank = 0;
    int batch = 0;
    bool on_nccl = false;
    int meeting = -1;
  };

  std::vector<Issued> calls_;
  int meetings_ = 0;
};

}  // namespace rankcheck
