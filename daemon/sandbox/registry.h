#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "daemon/files/mount_helper.h"
#include "daemon/sandbox/kept.h"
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
      : parts_(std::move(parts)), previews_(parts_.preparer, parts_.policies) {}

  // Takes up the sandboxes of an earlier process, then accepts handovers.
  void Start();

  v1::LaunchReply Launch(const v1::LaunchRequest& request, pid_t pid) override;
  v1::LaunchReply Narrow(const std::string& enclosing, const v1::LaunchRequest& request,
                         pid_t pid) override;
  std::shared_ptr<const Spec> Preview(const v1::Context& context,
                                      const std::string& agent) override;
  std::shared_ptr<const Spec> RecentPreview(const v1::Context& context,
                                            const std::string& agent) override;
  std::shared_ptr<const Spec> SpecOf(const std::string& id) const override;
  std::vector<LiveSandbox> List() const override;
  void ReloadPolicies() override;

 private:
  using Prepare = std::function<v1::SandboxSpec(Sandbox&)>;

  v1::LaunchReply Admit(const v1::LaunchRequest& request, pid_t pid, const Prepare& prepare);
  void Enlist(std::unique_ptr<Sandbox> sandbox);
  void Resume();
  void EndAbandonedLaunch(pid_t pid);
  Sandbox* HolderOf(const std::string& ticket);
  void ReadHandover();
  void DrainHandovers();
  void Serve(const std::vector<Sandbox*>& sandboxes);
  void OpenAgentSocket(Sandbox& sandbox);
  void End(const std::string& id);
  void Reload(Sandbox& sandbox);

  const Parts parts_;
  Previews previews_;
  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Sandbox>> live_;
  std::map<std::string, std::string> unresumed_causes_;  // By ID.
  std::map<pid_t, std::string> unfinished_launches_;     // An earlier process's, with their IDs.

  // Only the loop's thread uses these.
  UniqueFd handover_socket_;
  EventLoop::Watch handover_watch_;
  std::vector<KeptSandbox> unresumed_;
};

}  // namespace agentjail
