#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <vector>
#include "harness/base/channel.h"
#include "harness/cluster/carrier.h"
#include "harness/cluster/launch.h"
#include "harness/cluster/protocol.h"
#include "harness/report/words/calls.h"

namespace rankcheck {
namespace {

using testing::ElementsAre;

TEST(Protocol, ACallArrivesWithAllButItsNumbers) {
  Call call{.operation = Operation::reduce,
            .inputs = {at::ones({3, 2}, at::kHalf).t()},
            .peer = 1,
            .group = std::make_shared<const GroupSpec>(GroupSpec{"pair", {2, 5}}),
            .step = 2,
            .origin = {.place = {"a/loss.py", 12}, .in_backward = true}};
  call.reduce_op.op_ = c10d::ReduceOp::MAX;
  const Call arrived = call_like(
      std::get<Post>(unpack<RankMessage>(pack(RankMessage(Post{outline_of(call)})))).call);
  EXPECT_EQ(describe(summary_of(arrived)),
            "reduce([2, 3] float16 with strides [1, 2], max, root 5, group [2, 5]) at loss.py:12, "
            "in backward");
  EXPECT_EQ(arrived.step, 2);
  EXPECT_FALSE(arrived.whole_input.defined());
}

TEST(Protocol, ACopyKeepsItsNumbersItsStridesAndItsPiecesWithinTheirWhole) {
  const at::Tensor whole = at::arange(6, at::kDouble).view({2, 3});
  const at::Tensor expanded = at::arange(3, at::kLong).expand({2, 3});
  const auto copy_of = [](Call call) {
    call.group = std::make_shared<const GroupSpec>();
    return call_like(unpack<CallOutline>(pack(outline_of(call, /*with_numbers=*/true))));
  };
  const Call in_pieces = copy_of({.inputs = whole.unbind(), .whole_input = whole});
  EXPECT_TRUE(in_pieces.whole_input.equal(whole));
  const Call in_place = copy_of({.inputs = {expanded}, .outputs = {expanded}});
  EXPECT_TRUE(in_place.outputs.front().equal(expanded));
  EXPECT_EQ(in_place.inputs.front().strides(), expanded.strides());
}

TEST(Protocol, OrdersArriveInTurnUntilTheOtherEndGoes) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Array numbers{.shape = {3}, .data = {0.1, -HUGE_VAL, 5e-324}};
  send_message(ends[0], Order(Ping()));
  send_message(ends[0],
               Order(Play{.batch = {.parameters = {{"w", numbers}}}, .options = {.only_rank = 0}}));
  close(ends[0]);
  EXPECT_TRUE(std::holds_alternative<Ping>(receive_message<Order>(ends[1]).value_or(Order())));
  const Play play = std::get<Play>(receive_message<Order>(ends[1]).value_or(Ping()));
  EXPECT_EQ(*play.batch.parameters.at("w"), numbers);
  EXPECT_EQ(play.options.only_rank, 0);
  EXPECT_FALSE(receive_message<Order>(ends[1]));
  close(ends[1]);
}

// Notes what it is asked.
class NotingBackend final : public c10d::Backend {
 public:
  using Work = c10::intrusive_ptr<c10d::Work>;

  explicit NotingBackend(std::vector<std::string>& notes) : Backend(0, 1), notes_(notes) {}

  void startCoalescing() override { note("start"); }
  Work endCoalescing() override { return note("end"); }
  Work send(std::vector<at::Tensor>& /*tensors*/, int /*to*/, int /*tag*/) override {
    return note("send");
  }
  Work recv(std::vector<at::Tensor>& /*tensors*/, int /*from*/, int /*tag*/) override {
    return note("recv");
  }
  void shutdown() override { note("shutdown"); }

 private:
  Work note(const std::string& what) {
    notes_.push_back(what);
    return {};
  }

  std::vector<std::string>& notes_;
};

TEST(C10dCarrier, BatchesASendToOneselfAndFreesItsGroups) {
  std::vector<std::string> notes;
  const auto make = [&](const c10::intrusive_ptr<c10d::Store>& store, int, int) {
    notes.emplace_back(store->check({"id"}) ? "open on old keys" : "open");
    store->set("id", "taken");
    return c10::make_intrusive<NotingBackend>(notes);
  };
  const auto carrier =
      make_c10d_carrier(0, c10::make_intrusive<c10d::HashStore>(), make, /*batches_messages=*/true);
  carrier->open_group({0});
  carrier->open_group({0});
  carrier->carry({0},
                 std::vector<Call>{{.operation = Operation::send}, {.operation = Operation::recv}});
  carrier->close_groups();
  EXPECT_EQ(carrier->open_groups(), 0);
  carrier->open_group({0});
  EXPECT_THAT(notes, ElementsAre("open", "start", "send", "recv", "end", "shutdown", "open"));
}

using Variables = std::map<std::string, std::string>;

Launch launch_with(const std::vector<Variables>& launchers) {
  for (const auto& [name, value] : launchers | std::views::join)
    setenv(name.c_str(), value.c_str(), 1);
  const std::optional<Launch> launch = find_launch();
  for (const auto& [name, value] : launchers | std::views::join) unsetenv(name.c_str());
  return launch.value_or(Launch{.size = 0});
}

const Variables kSlurm{{"SLURM_PROCID", "3"},
                       {"SLURM_STEP_NUM_TASKS", "8"},
                       {"SLURM_LOCALID", "3"},
                       {"SLURM_STEP_TASKS_PER_NODE", "4(x2)"}};
const Variables kOpenMpi{{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}};
const Variables kMpich{
    {"PMI_RANK", "2"}, {"PMI_SIZE", "3"}, {"MPI_LOCALRANKID", "2"}, {"MPI_LOCALNRANKS", "3"}};
const Variables kRanks{{"RANK", "5"}, {"WORLD_SIZE", "6"}};

TEST(Launch, TheInnermostLauncherCounts) {
  EXPECT_EQ(launch_with({kSlurm, kOpenMpi}).size, 2);
  EXPECT_EQ(launch_with({kSlurm, kMpich}).local_size, 3);
  EXPECT_EQ(launch_with({kSlurm, {{"PMI_RANK", "3"}, {"PMI_SIZE", "8"}}}).local_size, 4);
  EXPECT_EQ(launch_with({kOpenMpi, kRanks, {{"TORCHELASTIC_RUN_ID", "none"}}}).size, 6);
  EXPECT_TRUE(launch_with({kOpenMpi, kRanks}).has_mpi_world);
  EXPECT_EQ(launch_with({{{"RANK", "2"}, {"WORLD_SIZE", "2"}}}).size, 0);
}

TEST(Launch, TasksThatSrunGivesAGpuEachLackNone) {
  EXPECT_TRUE(launch_with({kSlurm}).lacks_gpus(1));
  EXPECT_FALSE(launch_with({kSlurm}).lacks_gpus(4));
  EXPECT_FALSE(launch_with({kSlurm, {{"SLURM_GPUS_PER_TASK", "1"}}}).lacks_gpus(1));
}

}  // namespace

}  // namespace rankcheck
