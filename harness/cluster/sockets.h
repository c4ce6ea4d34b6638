#pragma once

#include <string>

// The links between a worker and the ranks. PyTorch's TCPStore cannot carry these: it gives no sign
// when a client dies, and by itself listens on every interface. It is given a socket from here.
//
// They are plain descriptors. Failures throw UsageError, naming the address.
namespace rankcheck {

// On that host's address alone. Port 0 lets the system choose.
int listen_on(const std::string& host, int port = 0);
int port_of(int listener);
std::string own_address_of(int socket);
int connect_to(const std::string& host, int port);
// A rank's socket. Negative if the caller did not open with `token` in time.
int accept_with_token(int listener, const std::string& token);

}  // namespace rankcheck
