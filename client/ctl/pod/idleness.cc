#include "client/ctl/pod/idleness.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/text.h"
#include "client/rpc/connect.h"
#include "proto/control.pb.h"

namespace agentjail::pod {
namespace {

constexpr double kBusyCores = 0.1;

// Of the pod's processes, and of all that they have reaped.
double ProcessorSeconds() {
  double ticks = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    if (entry.path().filename().string().find_first_not_of("0123456789") != std::string::npos) {
      continue;
    }
    std::string line;
    std::getline(std::ifstream(entry.path() / "stat"), line, '\0');
    line.erase(0, line.rfind(')') + 1);
    const std::vector<std::string_view> fields = Split(line, ' ');
    for (size_t field = 12; field <= 15 && field < fields.size(); ++field) {  // utime to cstime
      ticks += std::strtod(fields[field].data(), nullptr);
    }
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

// How long ago the latest tool or model call was.
Clock::duration AgeOfLatestCall(Clock::duration otherwise) {
  v1::AuditQuery query;
  query.add_kinds("hook");
  query.add_kinds("provider");
  query.set_latest(1);
  v1::AuditPage page;
  try {
    CallDaemon(ConnectToControl(), "/agentjail.v1.Control/ReadAudit", query, page,
               std::chrono::seconds(5));
  } catch (const std::exception&) {
    return otherwise;
  }
  if (page.rows().empty()) return otherwise;
  return std::chrono::system_clock::now().time_since_epoch() -
         std::chrono::microseconds(page.rows(0).time());
}

}  // namespace

void Idleness::SampleProcessor() {
  const std::chrono::duration<double> passed = Clock::now() - sampled_;
  if (passed < std::min(limit_ / 4, std::chrono::seconds(60)) || passed.count() < 1) return;
  const double used = ProcessorSeconds();
  if (used - used_seconds_ > kBusyCores * passed.count()) NoteActivity();
  used_seconds_ = used;
  sampled_ = Clock::now();
}

bool Idleness::IsPastLimit() {
  if (limit_.count() == 0) return false;
  SampleProcessor();
  if (Clock::now() - active_ < limit_) return false;
  active_ = std::max(active_, Clock::now() - AgeOfLatestCall(limit_));
  return Clock::now() - active_ >= limit_;
}

}  // namespace agentjail::pod
