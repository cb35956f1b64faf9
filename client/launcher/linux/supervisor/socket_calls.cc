#include "client/launcher/linux/supervisor/socket_calls.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "base/path.h"
#include "base/state.h"
#include "base/supervision.h"
#include "client/launcher/linux/ruleset.h"
#include "client/launcher/linux/supervisor/listeners.h"
#include "client/launcher/linux/supervisor/locate.h"

namespace agentjail::supervisor {
namespace {

constexpr size_t kMaxRemembered = 65536;  // The kernel does not tell when a socket is closed.
constexpr uint16_t kDnsPort = 53;
// Nothing can listen there, so the kernel refuses the connection in its own way and time.
constexpr uint16_t kClosedPort = 0;
constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr size_t kUnixPathOffset = offsetof(sockaddr_un, sun_path);

template <typename Map, typename Value>
void Remember(Map& map, uint32_t inode, Value value) {
  if (map.size() >= kMaxRemembered) map.erase(map.begin());  // Inodes count upwards.
  map.insert_or_assign(inode, std::move(value));
}

template <typename Address>
Address FromBytes(std::string_view bytes) {
  Address address{};
  bytes.copy(reinterpret_cast<char*>(&address), sizeof address);
  return address;
}

template <typename Address>
std::string ToBytes(const Address& address) {
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

bool IsLoopback(const in6_addr& address) {
  return IN6_IS_ADDR_LOOPBACK(&address) ||
         (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

std::string SocketAddress(int domain, const in6_addr& address, uint16_t port) {
  if (domain == AF_INET6) return ToBytes(sockaddr_in6{AF_INET6, htons(port), 0, address});
  return ToBytes(sockaddr_in{AF_INET, htons(port), {address.s6_addr32[3]}});
}

int ConnectBytes(int socket, const std::string& address) {
  sockaddr_storage aligned = FromBytes<sockaddr_storage>(address);
  return connect(socket, reinterpret_cast<sockaddr*>(&aligned), address.size());
}

// Returns 0 or errno, and never waits.
int StartConnecting(int socket, const std::string& address) {
  const bool blocking = (fcntl(socket, F_GETFL) & O_NONBLOCK) == 0;
  if (blocking) SetBlocking(socket, false);
  const int error = ConnectBytes(socket, address) == 0 ? 0 : errno;
  if (blocking) SetBlocking(socket, true);
  return error;
}

bool HasConnection(int socket) {
  tcp_info details{};
  socklen_t size = sizeof details;
  Require(getsockopt(socket, IPPROTO_TCP, TCP_INFO, &details, &size));
  return details.tcpi_state != TCP_CLOSE;
}

// Never blocks the supervisor. `greeting` is sent before the caller can write.
void ConnectAndAnswer(const Call& call, int socket, const std::string& address,
                      const std::string& greeting = "") {
  const bool blocking = IsBlocking(call);
  const int error = StartConnecting(socket, address);
  if (error != 0 && error != EINPROGRESS && (error != EALREADY || !blocking)) Refuse(error);

  const auto finish = [&](int = 0) {
    // A second connect reports how the first went, and leaves the socket marked as connected.
    if (blocking && error != 0 && ConnectBytes(socket, address) == -1 && errno != EISCONN) {
      Refuse(errno);
    }
    if (!greeting.empty()) Require(send(socket, greeting.data(), greeting.size(), MSG_NOSIGNAL));
    Replace(call, socket);
    call.Return(0, blocking ? 0 : error);
  };
  pollfd ready{.fd = socket, .events = POLLOUT};
  if ((!blocking && greeting.empty()) || poll(&ready, 1, 0) == 1) return finish();
  // A connection goes on after EINTR, and would then lack its greeting.
  call.AnswerLater(
      {socket}, [&] { return poll(&ready, 1, -1); }, finish, /*interruptible=*/greeting.empty());
}

}  // namespace

bool SocketCalls::Serve(const Call& call, const Rights& rights) {
  switch (call.number()) {
    // clang-format off
    case SYS_socket: Make(call, rights); break;
    case SYS_socketpair: MakePair(call); break;
    case SYS_listen: NoteListener(call, rights); break;
    case SYS_connect: Connect(call, rights); break;
    default: return false;
      // clang-format on
  }
  return true;
}

bool SocketCalls::HasHostNetwork(const Rights& rights) const {
  return supervision_.host_network() && std::ranges::all_of(rights.domains(), &Domain::network);
}

UniqueFd SocketCalls::NewSocket(const Kind& kind, const Rights& rights, int flags) const {
  UniqueFd made(Require(socket(kind.domain, kind.type | flags | SOCK_CLOEXEC, kind.protocol)));
  const bool is_ip = kind.domain != AF_UNIX;
  if (is_ip && HasHostNetwork(rights)) return made;
  // Only a capability undoes this, so a server inside hears from this machine alone.
  if (is_ip) Require(setsockopt(made.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3));
  // Each datagram names its own address, out of sight. Java and Gradle need the socket all the
  // same, so it is one that cannot send.
  if (kind.type == SOCK_DGRAM) shutdown(made.get(), SHUT_WR);
  return made;
}

void SocketCalls::Make(const Call& call, const Rights& rights) {
  const Kind kind{call.Int(0), call.Int(1) & ~kSocketFlags, call.Int(2)};
  if (kind.domain == AF_NETLINK) {
    if (kind.protocol != NETLINK_ROUTE && kind.protocol != NETLINK_SOCK_DIAG) {
      Refuse(EPROTONOSUPPORT);
    }
    return call.LeaveToKernel();
  }
  const bool is_ip = kind.domain == AF_INET || kind.domain == AF_INET6;
  if (!is_ip && kind.domain != AF_UNIX) Refuse(EPERM);
  if (kind.type != SOCK_STREAM && kind.type != SOCK_DGRAM &&
      (is_ip || kind.type != SOCK_SEQPACKET)) {
    Refuse(EPERM);
  }
  const int plain = kind.type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
  if (is_ip && kind.protocol != 0 && kind.protocol != plain) Refuse(EPROTONOSUPPORT);

  callers_.DropClosed();  // The new socket may want the port of one.
  UniqueFd made = NewSocket(kind, rights, call.Int(1) & SOCK_NONBLOCK);
  Remember(made_, SocketInode(OwnLink(made.get())), Made{kind});
  const int number = call.ReturnDescriptor(made.get(), (call.Int(1) & SOCK_CLOEXEC) != 0);
  if (kind.type != SOCK_DGRAM) callers_.Note(call, number, std::move(made));
}

// One of a datagram pair could send anywhere. A sequenced pair keeps messages apart just as well.
void SocketCalls::MakePair(const Call& call) const {
  if (call.Int(0) != AF_UNIX) Refuse(EOPNOTSUPP);
  const int type = call.Int(1) & ~kSocketFlags;
  if (type == SOCK_STREAM || type == SOCK_SEQPACKET || LandlockAbi() >= kLandlockSocketAbi) {
    return call.LeaveToKernel();
  }
  int ends[2];
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET | (call.Int(1) & kSocketFlags), 0, ends));
  const UniqueFd owned[] = {UniqueFd(ends[0]), UniqueFd(ends[1])};
  for (int& end : ends) end = call.Install(end, (call.Int(1) & SOCK_CLOEXEC) != 0);
  call.Write(call.Word(3), ends, sizeof ends);
  call.Return(0);
}

void SocketCalls::NoteListener(const Call& call, const Rights& rights) {
  const uint32_t inode = SocketInode(call.DescriptorLink(call.Int(0)));
  callers_.Drop(inode);
  if (const auto known = servers_.find(inode); known != servers_.end()) {
    known->second.process = call.Process();  // Clients see whoever listened last as their peer.
  } else if (made_.erase(inode) > 0) {
    Server server{call.Process()};
    for (const Domain* domain : rights.domains()) server.roots.push_back(domain->root);
    Remember(servers_, inode, std::move(server));
  }
  call.LeaveToKernel();
}

const SocketCalls::Server* SocketCalls::OwnServer(const std::vector<uint32_t>& listeners,
                                                  const Rights& rights) const {
  const auto cut_off = std::ranges::find(rights.domains(), false, &Domain::network);
  const Server* server = nullptr;
  for (const uint32_t inode : listeners) {
    const auto found = servers_.find(inode);
    if (found == servers_.end()) return nullptr;
    server = &found->second;
    if (cut_off != rights.domains().end() &&
        std::ranges::count(server->roots, (*cut_off)->root) == 0) {
      return nullptr;
    }
  }
  return server;
}

void SocketCalls::Connect(const Call& call, const Rights& rights) {
  if (call.Int(2) < 2 || call.Int(2) > int{sizeof(sockaddr_storage)}) Refuse(EINVAL);
  std::string address = call.Read(call.Word(1), call.Int(2));
  const uint32_t inode = SocketInode(call.DescriptorLink(call.Int(0)));
  const auto found = made_.find(inode);
  if (found == made_.end()) Refuse(EISCONN);  // One that was accepted, replaced or inherited.
  const Kind kind = found->second.kind;
  const int family = FromBytes<sockaddr>(address).sa_family;
  if (kind.domain != AF_UNIX && HasHostNetwork(rights) &&
      (family == AF_UNSPEC || family == AF_INET || family == AF_INET6)) {
    const UniqueFd socket = SocketToConnect(call, rights, inode);
    if (socket) ConnectAndAnswer(call, socket.get(), address);
    return;
  }
  if (family != kind.domain) Refuse(EAFNOSUPPORT);
  if (family == AF_UNIX) return ConnectUnix(call, rights, inode, std::move(address));
  ConnectIp(call, rights, inode, address);
}

UniqueFd SocketCalls::SocketToConnect(const Call& call, const Rights& rights, uint32_t inode) {
  const Made before = made_.at(inode);
  const Kind& kind = before.kind;
  UniqueFd socket = callers_.Take(call, inode);
  if (!socket && before.used && kind.type == SOCK_STREAM) {
    // Programs connect again to learn how the first attempt went.
    const int state = TcpState(kind.domain, inode);
    if (state == TCP_SYN_SENT) Refuse(EALREADY);
    made_.at(inode).in_progress = false;
    if (state != TCP_CLOSE || before.in_progress) {
      call.Return(0, state == TCP_CLOSE ? ECONNREFUSED : before.in_progress ? 0 : EISCONN);
      return {};
    }
  }
  if (!socket) {
    socket = NewSocket(kind, rights, 0);
    const int on = 1;  // Most programs set it, and the caller's options are lost.
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  Remember(made_, SocketInode(OwnLink(socket.get())),
           Made{kind, /*used=*/true, /*in_progress=*/!IsBlocking(call)});
  return socket;
}

void SocketCalls::ConnectUnix(const Call& call, const Rights& rights, uint32_t inode,
                              std::string address) {
  const Kind kind = made_.at(inode).kind;
  if (made_.at(inode).used && kind.type != SOCK_DGRAM) Refuse(EISCONN);
  if (address.size() <= kUnixPathOffset || address.size() > sizeof(sockaddr_un)) Refuse(EINVAL);
  std::string name = address.substr(kUnixPathOffset);
  const bool is_abstract = name[0] == '\0';
  if (!is_abstract) name.resize(std::strlen(name.c_str()));
  if (ParentOf(name) == kInsideDirectory)
    name = JoinPath(supervision_.inside_directory(), BaseName(name));

  UniqueFd file;
  struct stat status {};
  bool granted = confinement_.any_abstract_socket() && rights.domains().size() == 1;
  if (!is_abstract) {
    const Place place = Locate(call, AT_FDCWD, name, /*follow=*/true);
    if (place.nameless) Refuse(ECONNREFUSED);
    file = Pin(place);
    Require(fstat(file.get(), &status));
    granted = rights.Has(place.path, &PathTable::Rule::connect);
    address.resize(kUnixPathOffset);
    address += OwnLink(file.get());
  }
  const Server* server = nullptr;
  if (!granted) {
    const auto listeners =
        is_abstract ? UnixListenersAtName(name) : UnixListenersAtFile(status.st_ino);
    if (listeners.empty()) Refuse(ECONNREFUSED);
    server = OwnServer(listeners, rights);
    if (server == nullptr) Refuse(EACCES);
  }

  // Two files can share an inode number, and a name can change hands. Unless the listener is
  // surely this file's, the caller gets a new socket, and only once its peer is known.
  const bool is_sure =
      granted || (!is_abstract && !UnixListenersAtFile(status.st_ino, status.st_dev).empty());
  UniqueFd socket = callers_.Take(call, inode);
  const bool is_callers = socket && is_sure;
  if (!is_callers) socket = NewSocket(kind, rights, 0);
  const auto finish = [&](int = 0) {
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    if (server != nullptr && peer.pid != server->process) {
      shutdown(socket.get(), SHUT_RDWR);
      Refuse(EACCES);
    }
    Replace(call, socket.get());
    call.Return(0);
  };
  const int error = StartConnecting(socket.get(), address);
  made_.at(inode).used = is_callers && error == 0;
  if (error == 0) return finish();
  if (error != EAGAIN || !IsBlocking(call)) Refuse(error);
  call.AnswerLater(
      {socket.get(), file.get()}, [&] { return ConnectBytes(socket.get(), address); }, finish);
}

void SocketCalls::ConnectIp(const Call& call, const Rights& rights, uint32_t inode,
                            const std::string& address) {
  const Kind kind = made_.at(inode).kind;
  if (kind.type != SOCK_STREAM) Refuse(ENETUNREACH);
  const in6_addr loopback_v4 = MappedAddress(htonl(INADDR_LOOPBACK));
  const uint16_t port = ntohs(FromBytes<sockaddr_in>(address).sin_port);
  in6_addr target = kind.domain == AF_INET
                        ? MappedAddress(FromBytes<sockaddr_in>(address).sin_addr.s_addr)
                        : FromBytes<sockaddr_in6>(address).sin6_addr;
  if (IN6_IS_ADDR_UNSPECIFIED(&target)) target = in6addr_loopback;
  if (IN6_IS_ADDR_V4MAPPED(&target) && target.s6_addr32[3] == 0) target = loopback_v4;

  const bool has_door = relay_.port != 0 && std::ranges::all_of(rights.domains(), &Domain::network);
  if (!has_door && !IsLoopback(target)) Refuse(ENETUNREACH);
  const UniqueFd socket = SocketToConnect(call, rights, inode);
  if (!socket) return;
  const auto connect_to = [&](uint16_t there) {
    ConnectAndAnswer(call, socket.get(), SocketAddress(kind.domain, target, there));
  };
  const bool is_daemons =
      port == kDnsPort || std::ranges::count(supervision_.relay_ports(), port) > 0;
  if (IsLoopback(target) && !is_daemons) {
    const auto listeners = TcpListeners(target, port);
    if (listeners.empty()) return connect_to(kClosedPort);
    if (OwnServer(listeners, rights) != nullptr) return connect_to(port);
  }
  if (!has_door) return connect_to(kClosedPort);
  ConnectToRelay(call, socket.get(), kind, target, port);
}

void SocketCalls::ConnectToRelay(const Call& call, int socket, const Kind& kind,
                                 const in6_addr& address, uint16_t port) const {
  const in6_addr loopback = MappedAddress(htonl(INADDR_LOOPBACK));
  if (HasConnection(socket) || !IsListening(relay_)) {  // The kernel says which.
    return ConnectAndAnswer(call, socket, SocketAddress(kind.domain, loopback, kClosedPort));
  }
  RelayHeader header{.port = port};
  supervision_.relay_key().copy(header.key.data(), header.key.size());
  std::ranges::copy(address.s6_addr, header.address.begin());
  const int off = 0;
  if (kind.domain == AF_INET6) setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  ConnectAndAnswer(call, socket, SocketAddress(kind.domain, loopback, relay_.port),
                   ToBytes(header));
}

}  // namespace agentjail::supervisor
