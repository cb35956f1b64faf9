#include "client/launcher/linux/supervisor/domains.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

#include "base/error.h"
#include "client/launcher/linux/supervisor/family.h"

namespace agentjail::supervisor {
namespace {

constexpr size_t kMaxNarrowedDomains = 256;
constexpr size_t kMaxConfinementBytes = 4 << 20;

// The hard limit on file locks is inherited, can only go down, and limits nothing since Linux 2.4.
// Each level of narrowing takes one off it.
uint64_t MarkOf(pid_t process) {
  rlimit limit{};
  Require(prlimit(process, RLIMIT_LOCKS, nullptr, &limit));
  return std::min<uint64_t>(limit.rlim_max, 1 << 30);
}

bool HasEnded(const Domain& domain) {
  pollfd exited{.fd = domain.process.get(), .events = POLLIN};
  return poll(&exited, 1, 0) != 0;
}

Domain MakeDomain(pid_t root, const v1::Confinement& confinement) {
  const v1::Supervision& supervision = confinement.supervision();
  return {root, PathTable(confinement),
          supervision.host_network() || !supervision.relay_key().empty()};
}

}  // namespace

bool Rights::Has(std::string_view path, bool PathTable::Rule::*right) const {
  return All([&](const PathTable& table) { return table.Governing(path).second.*right; });
}

bool Rights::MayWrite(std::string_view path) const {
  return All([&](const PathTable& table) { return table.MayWrite(path); });
}

bool Rights::LandlockReads(std::string_view path) const {
  return All([&](const PathTable& table) { return table.Governing(path).second.LandlockReads(); });
}

bool Rights::LandlockWrites(std::string_view path) const {
  return All([&](const PathTable& table) { return table.Governing(path).second.LandlockWrites(); });
}

Domains::Domains(const v1::Confinement& confinement)
    : outermost_(MakeDomain(getpid(), confinement)), outermost_mark_(MarkOf(0)) {}

Rights Domains::Of(const Call& call) {
  std::vector<const Domain*> holding;
  const uint64_t depth = ever_narrowed_ ? outermost_mark_ - MarkOf(call.thread()) : 0;
  if (depth > 0) narrowed_.remove_if(HasEnded);
  for (const pid_t process : depth > 0 ? Ancestors(call.thread()) : std::vector<pid_t>()) {
    if (holding.size() == depth) break;
    const auto found = std::ranges::find(narrowed_, process, &Domain::root);
    if (found != narrowed_.end()) holding.push_back(&*found);
    // A root of the caller's own making must not stand in for the one that holds it.
    if (holding.size() == depth && MarkOf(process) != outermost_mark_) Refuse(EACCES);
  }
  if (holding.size() < depth) Refuse(EACCES);
  holding.push_back(&outermost_);
  return Rights(std::move(holding));
}

void Domains::Narrow(const Call& call) {
  narrowed_.remove_if(HasEnded);
  if (narrowed_.size() >= kMaxNarrowedDomains) Refuse(EAGAIN);
  if (call.Word(2) > kMaxConfinementBytes) Refuse(E2BIG);
  v1::Confinement confinement;
  if (!confinement.ParseFromString(call.Read(call.Word(1), call.Word(2)))) Refuse(EINVAL);
  Domain domain = MakeDomain(call.Process(), confinement);
  if (std::ranges::count(narrowed_, domain.root, &Domain::root) > 0) Refuse(EBUSY);
  domain.process.reset(static_cast<int>(Require(syscall(SYS_pidfd_open, domain.root, 0))));
  narrowed_.push_back(std::move(domain));
  ever_narrowed_ = true;
  call.Return(0);
}

void MarkAsNarrowed() {
  const uint64_t mark = MarkOf(0) - 1;
  const rlimit limit{mark, mark};
  Check(setrlimit(RLIMIT_LOCKS, &limit), "lower the limit on file locks");
}

}  // namespace agentjail::supervisor
