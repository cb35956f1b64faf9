#include "client/ctl/cloud/upload.h"

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "client/ctl/pod/archive.h"
#include "client/ctl/pod/files.h"
#include "client/rpc/connect.h"

namespace agentjail::cloud {
namespace {

constexpr int kNamesShown = 3;
constexpr size_t kBarWidth = 30;

void NameWhatStays(const std::string& why,
                   const google::protobuf::RepeatedPtrField<std::string>& paths) {
  if (paths.empty()) return;
  const int shown = std::min(paths.size(), kNamesShown);
  const int others = paths.size() - shown;
  ctl::Warn("not uploaded, since " + why + ": " +
            Join(Words(paths.begin(), paths.begin() + shown), ", ") +
            (others > 0 ? " and " + std::to_string(others) + " more" : ""));
}

// Away from a terminal, only the finished bar is printed.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total) : total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (drawn_) std::fputc('\n', stderr);
  }

  void Advance(size_t bytes) {
    const size_t before = Percent();
    done_ = std::min(done_ + bytes, total_);
    if (live_ && Percent() != before) Draw();
  }

  void Finish() {
    done_ = total_;
    Draw();
  }

 private:
  size_t Percent() const { return total_ == 0 ? 100 : done_ * 100 / total_; }

  void Draw() {
    std::string bar(Percent() * kBarWidth / 100, '#');
    bar.resize(kBarWidth, '-');
    std::fprintf(stderr, "%suploading [%s] %3zu%% of %.1f MB", live_ ? "\r" : "", bar.c_str(),
                 Percent(), static_cast<double>(total_) / 1e6);
    drawn_ = true;
  }

  const size_t total_;
  const bool live_ = isatty(STDERR_FILENO) == 1;
  size_t done_ = 0;
  bool drawn_ = false;
};

}  // namespace

void StageProject(const v1::CloudLaunch& launch, const std::string& copy) {
  v1::CloudFiles request;
  request.set_project(launch.project());
  request.set_copy(copy);
  *request.mutable_left_out() = launch.hidden();
  v1::CloudFiles staged;
  CallDaemon(ConnectToControl(), "/agentjail.v1.Cloud/Stage", request, staged,
             std::chrono::hours(24));
  NameWhatStays("git ignores it", staged.ignored());
  NameWhatStays("the policy hides it", launch.hidden());
  NameWhatStays("you cannot read it", staged.unreadable());
}

void UploadProject(const Cluster& cluster, const Record& record, const std::string& copy) {
  size_t total = 0;
  pod::WalkTree(copy, [&](const std::string&, const struct stat& status) {
    if (S_ISREG(status.st_mode)) total += status.st_size;
    return true;
  });
  ProgressBar bar(total);
  const auto kubectl = cluster.Exec(ObjectName(record.name), {"receive", record.remote_project});
  const auto send = [&](std::string_view bytes) {
    if (!kubectl->AwaitOutput(0) && kubectl->Write(bytes)) return;
    cluster.Finish(*kubectl);
    throw UserError("the pod stopped reading");
  };
  try {
    pod::Pack(copy, send, {.progress = [&](size_t bytes) { bar.Advance(bytes); }});
    // kubectl can report success for a connection that was cut.
    if (cluster.Finish(*kubectl) != pod::kReceipt) throw UserError("the connection was cut");
  } catch (const UserError& error) {
    throw UserError(std::string("the upload failed, so no session was made: ") + error.what());
  }
  bar.Finish();
}

}  // namespace agentjail::cloud
