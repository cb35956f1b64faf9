// caller SOCKET REQUEST COUNT
// Sends the bytes of the file REQUEST, a whole gRPC call, on COUNT new connections in turn, as
// hooks do but without their processes. Fails unless each call gets a reply.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

namespace {

constexpr size_t kFrameHeadBytes = 9;

// A call that fails has no DATA frame.
bool ReadsReply(int connection) {
  std::string input;
  for (char buffer[4096];;) {
    const ssize_t size = read(connection, buffer, sizeof buffer);
    if (size <= 0) return false;
    input.append(buffer, size);
    while (input.size() >= kFrameHeadBytes) {
      const auto* head = reinterpret_cast<const unsigned char*>(input.data());
      const size_t length = kFrameHeadBytes + (head[0] << 16 | head[1] << 8 | head[2]);
      if (head[3] == 0) return true;
      if (head[3] == 1 && (head[4] & 1) != 0) return false;
      if (input.size() < length) break;
      input.erase(0, length);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string(argv[1]).copy(address.sun_path, sizeof address.sun_path - 1);
  std::ifstream file(argv[2], std::ios::binary);
  const std::string request(std::istreambuf_iterator<char>(file), {});
  for (long left = std::strtol(argv[3], nullptr, 10); left > 0; --left) {
    const int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        write(connection, request.data(), request.size()) != std::ssize(request) ||
        !ReadsReply(connection)) {
      std::fprintf(stderr, "caller: a call failed with %ld left\n", left);
      return 1;
    }
    close(connection);
  }
}
