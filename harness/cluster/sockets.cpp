#include "harness/cluster/sockets.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "harness/base/process.h"
#include "rankcheck/errors.h"

namespace rankcheck {
namespace {

// Messages are small, and each is waited for.
int without_delay(int socket) {
  const int on = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return socket;
}

// `attach` is bind or connect.
template <typename Attach>
int open_socket(const std::string& host, int port, std::string_view verb, const Attach& attach) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    throw UsageError(fmt::format("cannot resolve {}: {}", host, gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  int error = 0;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    const int opened = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (opened >= 0 && attach(opened, address->ai_addr, address->ai_addrlen) == 0) {
      return without_delay(opened);
    }
    error = errno;
    close(opened);
  }
  throw UsageError(
      fmt::format("cannot {} {}: {}. Set MASTER_ADDR to an address of rank 0's machine "
                  "that the other ranks can reach",
                  verb, host, std::strerror(error)));
}

std::pair<std::string, std::string> own_host_and_port(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof(storage);
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  checked(getsockname(socket, address, &size), "getsockname");
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

}  // namespace

int listen_on(const std::string& host, int port) {
  const int listener = open_socket(host, port, "listen on", ::bind);
  checked(listen(listener, SOMAXCONN), "listen");
  return listener;
}

int port_of(int listener) {
  return std::stoi(own_host_and_port(listener).second);
}

std::string own_address_of(int socket) {
  return own_host_and_port(socket).first;
}

int connect_to(const std::string& host, int port) {
  return open_socket(host, port, "connect to", ::connect);
}

int accept_with_token(int listener, const std::string& token) {
  const int accepted = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  const auto limit_wait = [&](timeval limit) {
    setsockopt(accepted, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
  };
  std::string given(token.size(), '\0');
  limit_wait({.tv_sec = 5});
  recv(accepted, given.data(), given.size(), MSG_WAITALL);
  limit_wait({});
  if (given == token) return without_delay(accepted);
  close(accepted);
  return -1;
}

}  // namespace rankcheck
