#include "harness/base/channel.h"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "harness/base/random.h"

namespace rankcheck {
namespace {

// Nested, with binary values of every order of size up to a megabyte.
Json random_message(Random& random, int depth) {
  if (depth == 0) {
    std::vector<std::uint8_t> bytes(random.below(std::uint64_t{1} << random.below(21)));
    std::ranges::generate(bytes, [&] { return static_cast<std::uint8_t>(random.next()); });
    return Json::binary(std::move(bytes));
  }
  return {{"number", random.next()},
          {"list", {random_message(random, depth - 1), random_message(random, depth - 1)}}};
}

TEST(Channel, CarriesMessagesWholeAndInOrder) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  Random random(1);
  std::vector<Json> messages(40);
  std::ranges::generate(messages,
                        [&] { return random_message(random, static_cast<int>(random.below(4))); });
  const std::jthread sender([&] {
    for (const Json& message : messages) EXPECT_TRUE(send_json(ends[0], message));
    close(ends[0]);
  });
  for (const Json& message : messages) EXPECT_TRUE(receive_json(ends[1]) == message);
  EXPECT_FALSE(receive_json(ends[1]).has_value());
  close(ends[1]);
}

}  // namespace
}  // namespace rankcheck
