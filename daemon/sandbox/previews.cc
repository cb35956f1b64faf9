#include "daemon/sandbox/previews.h"

#include "daemon/config/policy_store.h"
#include "daemon/host/processes.h"

namespace agentjail {
namespace {

constexpr std::chrono::seconds kPreviewLifetime(1);
constexpr size_t kMaxPreviews = 32;

}  // namespace

std::shared_ptr<const Spec> Previews::Fresh(const v1::Context& context, const std::string& agent,
                                            const v1::Platform* platform) const {
  Sandbox sandbox{.seed = std::string(32, '\0')};
  v1::LaunchRequest& request = sandbox.request;
  *request.mutable_context() = context;
  request.set_agent(agent);
  request.set_describe_only(true);
  v1::Platform& chosen = *request.mutable_platform();
  chosen.set_landlock_abi(KernelLandlockAbi());
  if (ThisSystem() == System::kMacos) chosen.set_system("macos");
  if (platform != nullptr) chosen = *platform;
  chosen.set_temporary_directory(UserTemporaryDirectory());
  preparer_.Prepare(sandbox);
  return sandbox.spec;
}

std::shared_ptr<const Spec> Previews::Recent(const v1::Context& context, const std::string& agent) {
  const std::string key = agent + '\0' + context.SerializeAsString();
  const auto now = std::chrono::steady_clock::now();
  std::shared_ptr<const Spec> spec;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(recent_, [&](const auto& entry) { return entry.second.until < now; });
    if (const auto found = recent_.find(key); found != recent_.end()) spec = found->second.spec;
  }
  if (spec && spec->policy == policies_.Load(context, spec->project)) return spec;

  spec = Fresh(context, agent);
  const std::lock_guard lock(mutex_);
  if (recent_.size() < kMaxPreviews || recent_.contains(key))
    recent_[key] = {now + kPreviewLifetime, spec};
  return spec;
}

}  // namespace agentjail
