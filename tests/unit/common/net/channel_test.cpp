#include "net/channel.h"

#include <gmock/gmock.h>

#include <thread>

#include "net/socket.h"
#include "support/errors.h"

namespace rankwise {
namespace {

using namespace std::chrono_literals;
using test::error_of;
using testing::HasSubstr;

TEST(Channel, CarriesEmptyAndLargeMessagesOverTcp) {
  const Fd listener = listen_tcp(0);
  Channel client(connect_tcp("127.0.0.1", bound_port(listener), deadline_after(30s)), 0);
  ASSERT_TRUE(wait_for(listener.get(), POLLIN, deadline_after(30s)));
  const std::string large(8 << 20, 'x');
  Channel server(accept_connection(listener), large.size());
  const std::jthread sender([&] {
    client.send("");
    client.send(large);
  });
  EXPECT_EQ(server.receive(), "");
  EXPECT_TRUE(server.receive() == large);
}

TEST(Channel, DeliversWhatCameBeforeAClose) {
  auto [left, right] = local_socket_pair();
  Channel(std::move(left), 0).send("last words");
  Channel channel(std::move(right), 100);
  EXPECT_EQ(channel.receive(), "last words");
  EXPECT_THROW(channel.receive(), PeerError);
}

TEST(Channel, RefusesSilenceAndOversizedMessages) {
  auto [left, right] = local_socket_pair();
  Channel sender(std::move(left), 0), receiver(std::move(right), 4);
  EXPECT_THROW(receiver.receive(deadline_after(1ms)), TimeoutError);
  sender.send("12345");
  EXPECT_THAT(error_of([&] { receiver.receive(); }), HasSubstr("5 bytes is over the limit of 4"));
}

}  // namespace
}  // namespace rankwise
