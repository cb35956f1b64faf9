#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/files/mount_helper.h"
#include "daemon/sandbox/kept.h"
#include "daemon/sandbox/leftovers.h"
#include "daemon/sandbox/previews.h"
#include "daemon/sandbox/sandboxes.h"

namespace agentjail {

// Follows each sandbox from its launch, through the handover of its descriptors, to its exit. Once
// a sandbox is listed, only the loop's thread changes it.
class Registry : public Sandboxes {
 public:
  struct Parts {
    EventLoop& loop;
    const Preparer& preparer;
    const MountHelper& helper;
    AuditSink& audit;
    PolicyStore& policies;
    KeeperLink& keeper;
    std::function<EventLoop::Watch(UniqueFd listener, std::string sandbox)> serve_agent_socket;
  };

  explicit Registry(Parts parts)
      : parts_(std::move(parts)),
        previews_(parts_.preparer, parts_.policies),
        leftovers_(parts_.loop, parts_.preparer.parts()) {}

  // Takes up the sandboxes of an earlier process, sweeps what others left, then accepts handovers.
  void Start();

  v1::LaunchReply Launch(const v1::LaunchRequest& request, pid_t pid) override;
  v1::LaunchReply Narrow(const std::string& enclosing, const v1::LaunchRequest& request,
                         pid_t pid) override;
  std::shared_ptr<const Spec> PreviewOn(const v1::Platform& platform, const v1::Context& context,
                                        const std::string& agent) override;
  std::shared_ptr<const Spec> Preview(const v1::Context& context,
                                      const std::string& agent) override;
  std::shared_ptr<const Spec> RecentPreview(const v1::Context& context,
                                            const std::string& agent) override;
  std::shared_ptr<const Spec> SpecOf(const std::string& id) const override;
  std::vector<LiveSandbox> List() const override;
  void ReloadPolicies() override;
  void RequireIdle() override;
  void EndAll() override;

 private:
  using Prepare = std::function<v1::SandboxSpec(Sandbox&)>;

  // A running sandbox that this process could not prepare, as when its policy is broken. Its files
  // are guarded, but its hooks deny and it has no network.
  struct Unserved {
    Resumption resumption;
    std::string cause;
  };

  v1::LaunchReply Admit(const v1::LaunchRequest& request, pid_t pid, const Prepare& prepare);
  void Enlist(std::unique_ptr<Sandbox> sandbox);
  Sandbox* HolderOf(const std::string& ticket);
  void ReadHandover();
  void DrainHandovers();
  void Serve(const std::vector<Sandbox*>& sandboxes);
  void OpenAgentSocket(Sandbox& sandbox);
  void Conclude(Sandbox& sandbox, const std::string& problem);
  void End(const std::string& id);
  void Reload(Sandbox& sandbox);
  std::vector<Sandbox*> Listed() const;
  std::string WhyUnserved(const std::string& id) const;

  // registry_resume.cc
  void Resume();
  void RetryUnserved();
  void EndAbandonedLaunch(pid_t pid);

  // registry_stop.cc
  void EndExited();
  void EndUnguarded(Sandbox& sandbox, const std::string& problem);

  const Parts parts_;
  Previews previews_;
  Leftovers leftovers_;
  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Sandbox>> live_;
  std::map<std::string, Unserved> unserved_;          // By ID. They are in `live_` too.
  std::map<pid_t, std::string> unfinished_launches_;  // An earlier process's, with their IDs.
  bool stopping_ = false;

  // Only the loop's thread uses these.
  UniqueFd handover_socket_;
  EventLoop::Watch handover_watch_;
  std::vector<KeptSandbox> inherited_;  // Until Start has resumed them.
  std::vector<std::jthread> endings_;
};

}  // namespace agentjail
