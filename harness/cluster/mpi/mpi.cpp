#include <ATen/ATen.h>
#include <mpi.h>

#include <deque>

#include <map>
#include <stdexcept>

#include "harness/cluster/carrier.h"

namespace rankcheck {
namespace {

using Tensors = std::vector<at::Tensor>;
using ReduceOp = c10d::ReduceOp;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(text.substr(0, length));
}

// Tensors of any strides and device, laid end to end in one buffer of `type`.
class Packed {
 public:
  Packed(const Tensors& tensors, at::ScalarType type) : tensors_(tensors) {
    int total = 0;
    for (const at::Tensor& tensor : tensors) {
      offsets.push_back(total);
      counts.push_back(c10::checked_convert<int>(tensor.numel(), "int"));
      total += counts.back();
    }
    // MPI tells buffers apart by their addresses, which empty ones lack.
    buffer = at::zeros({total + 1}, type);
  }

  void fill() const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) piece(i).copy_(tensors_[i]);
  }
  void hand_out() const {
    for (std::size_t i = 0; i < tensors_.size(); ++i) tensors_[i].copy_(piece(i));
  }
  [[nodiscard]] void* data() const { return buffer.data_ptr(); }
  [[nodiscard]] int count() const { return static_cast<int>(buffer.numel()) - 1; }

  at::Tensor buffer;
  std::vector<int> counts;
  std::vector<int> offsets;

 private:
  [[nodiscard]] at::Tensor piece(std::size_t i) const {
    return buffer.narrow(0, offsets[i], counts[i]).view(tensors_[i].sizes());
  }

  Tensors tensors_;
};

// MPI has no 16-bit floats. float32 holds them exactly, and int64 the small integers.
std::pair<at::ScalarType, MPI_Datatype> carried_type(const Call& call) {
  const Tensors& tensors = call.inputs.empty() ? call.outputs : call.inputs;
  const at::ScalarType type = tensors.empty() ? at::kByte : tensors.front().scalar_type();
  if (type == at::kDouble) return {at::kDouble, MPI_DOUBLE};
  if (c10::isComplexType(type)) return {at::kComplexDouble, MPI_C_DOUBLE_COMPLEX};
  if (c10::isFloatingType(type)) return {at::kFloat, MPI_FLOAT};
  return {at::kLong, MPI_INT64_T};
}

MPI_Op reduction_of(const Call& call) {
  static const std::map<ReduceOp::RedOpType, MPI_Op> reductions{
      {ReduceOp::SUM, MPI_SUM}, {ReduceOp::AVG, MPI_SUM},  {ReduceOp::PRODUCT, MPI_PROD},
      {ReduceOp::MIN, MPI_MIN}, {ReduceOp::MAX, MPI_MAX},  {ReduceOp::BAND, MPI_BAND},
      {ReduceOp::BOR, MPI_BOR}, {ReduceOp::BXOR, MPI_BXOR}};
  TORCH_CHECK(reductions.contains(call.reduce_op.op_), "MPI has no premultiplied sum");
  return reductions.at(call.reduce_op.op_);
}

int issue(const Call& call, const Packed& in, const Packed& out, MPI_Comm group,
          MPI_Request* request) {
  MPI_Datatype type = carried_type(call).second;
  switch (call.operation) {
    case Operation::all_reduce:
      return MPI_Iallreduce(in.data(), out.data(), in.count(), type, reduction_of(call), group,
                            request);
    case Operation::broadcast: {
      const Packed& both = call.inputs.empty() ? out : in;
      return MPI_Ibcast(both.data(), both.count(), type, call.peer, group, request);
    }
    case Operation::reduce:
      return MPI_Ireduce(in.data(), out.data(), in.count(), type, reduction_of(call), call.peer,
                         group, request);
    case Operation::all_gather:
    case Operation::all_gather_into_tensor:
      return MPI_Iallgatherv(in.data(), in.count(), type, out.data(), out.counts.data(),
                             out.offsets.data(), type, group, request);
    case Operation::gather:
      return MPI_Igatherv(in.data(), in.count(), type, out.data(), out.counts.data(),
                          out.offsets.data(), type, call.peer, group, request);
    case Operation::scatter:
      return MPI_Iscatterv(in.data(), in.counts.data(), in.offsets.data(), type, out.data(),
                           out.count(), type, call.peer, group, request);
    case Operation::reduce_scatter:
    case Operation::reduce_scatter_tensor:
      return MPI_Ireduce_scatter(in.data(), out.data(), in.counts.data(), type, reduction_of(call),
                                 group, request);
    case Operation::all_to_all:
    case Operation::all_to_all_single:
      return MPI_Ialltoallv(in.data(), in.counts.data(), in.offsets.data(), type, out.data(),
                            out.counts.data(), out.offsets.data(), type, group, request);
    case Operation::send:
      return MPI_Isend(in.data(), in.count(), type, call.peer, call.tag, group, request);
    case Operation::recv:
      return MPI_Irecv(out.data(), out.count(), type, call.peer, call.tag, group, request);
    case Operation::barrier:
      break;
  }
  return MPI_Ibarrier(group, request);
}

// A call that MPI is working on. It must not move, since MPI reads its counts until the wait.
class StartedCall {
 public:
  StartedCall(const Call& call, MPI_Comm group, std::int64_t ranks)
      : in_(call.inputs, carried_type(call).first),
        out_(call.outputs, carried_type(call).first),
        divisor_(is_reduction(call.operation) && call.reduce_op.op_ == ReduceOp::AVG ? ranks : 1) {
    in_.fill();
    check(issue(call, in_, out_, group, &request_));
  }

  void wait() {
    check(MPI_Wait(&request_, MPI_STATUS_IGNORE));  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    if (divisor_ > 1) {
      const bool is_whole = out_.buffer.scalar_type() == at::kLong;
      out_.buffer.div_(divisor_,
                       is_whole ? std::optional<std::string_view>("trunc") : std::nullopt);
    }
    out_.hand_out();
  }

 private:
  Packed in_;
  Packed out_;
  std::int64_t divisor_;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

class MpiCarrier final : public Carrier {
 public:
  void open_group(const Members& members) override {
    if (groups_.contains(members)) return;
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group chosen = MPI_GROUP_NULL;
    check(MPI_Comm_group(MPI_COMM_WORLD, &world));
    check(MPI_Group_incl(world, static_cast<int>(members.size()), members.data(), &chosen));
    check(MPI_Comm_create_group(MPI_COMM_WORLD, chosen, 0, &groups_[members]));
    check(MPI_Comm_set_errhandler(groups_[members], MPI_ERRORS_RETURN));
    MPI_Group_free(&chosen);
    MPI_Group_free(&world);
  }

  [[nodiscard]] int open_groups() const override { return static_cast<int>(groups_.size()); }

  void close_groups() override {
    for (auto& [members, group] : std::exchange(groups_, {})) check(MPI_Comm_free(&group));
  }

  Wait start(const Members& members, std::span<const Call> calls) override {
    const auto started = std::make_shared<std::deque<StartedCall>>();
    for (const Call& call : calls) started->emplace_back(call, groups_.at(members), members.size());
    return [started] { std::ranges::for_each(*started, &StartedCall::wait); };
  }

 private:
  std::map<Members, MPI_Comm> groups_;
};

std::string initialise_and_broadcast(std::string text) {
  constexpr int kLongest = 1024;
  int threads = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threads));
  text.resize(kLongest);
  check(MPI_Bcast(text.data(), kLongest, MPI_CHAR, 0, MPI_COMM_WORLD));
  return text.substr(0, text.find('\0'));
}

void finalise() {
  int initialised = 0;
  MPI_Initialized(&initialised);
  if (initialised != 0) MPI_Finalize();
}

// The ranks talk through shared memory alone, and so listen on no socket.
#ifdef OPEN_MPI
constexpr std::array kLaunchFlags{"--oversubscribe",     "--bind-to", "none",
                                  "--allow-run-as-root", "--host",    "localhost"};
// Open MPI 5 calls vader sm, and still knows the old name.
const std::map<std::string, std::string> kLaunchVariables{{"OMPI_MCA_mpi_yield_when_idle", "1"},
                                                          {"OMPI_MCA_pml", "ob1"},
                                                          {"OMPI_MCA_btl", "self,vader"},
                                                          {"OMPI_MCA_accelerator", "null"}};
#else
constexpr std::array kLaunchFlags{"-launcher", "fork"};
const std::map<std::string, std::string> kLaunchVariables{{"UCX_TLS", "self,sm"}};
#endif

std::vector<std::string> launch_command(int ranks) {
  std::vector<std::string> words{RANKCHECK_MPIRUN, "-n", std::to_string(ranks)};
  words.insert(words.end(), kLaunchFlags.begin(), kLaunchFlags.end());
  return words;
}

bool register_mpi() {
  mpi_support() = {.launch_command = launch_command,
                   .launch_variables = kLaunchVariables,
                   .broadcast = initialise_and_broadcast,
                   .finalise = finalise};
  return register_backend(
      {.name = "mpi", .needs_mpi_world = true, .connect = [](const RankPosition&) {
         return std::make_shared<MpiCarrier>();
       }});
}

const bool kRegistered = register_mpi();

}  // namespace
}  // namespace rankcheck
