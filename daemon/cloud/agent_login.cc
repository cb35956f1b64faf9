// What an agent needs in a new HOME to go on as the same user, with no first-run questions.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/cloud/plan.h"
#include "daemon/http/broker/keyring.h"
#include "daemon/http/broker/sources.h"
#include "policy/agents/profile.h"
#include "policy/agents/settings.h"
#include "policy/secrets/redact.h"

namespace agentjail::cloud {
namespace {

struct CarriedFile {
  std::string_view agent;
  std::string_view path;  // In HOME, when the agent's state is in its usual place.
  bool is_login = false;
  std::string_view keys;  // If any, only these members go: the rest names local programs and paths.
};

constexpr CarriedFile kCarriedFiles[] = {
    {"claude", ".claude/.credentials.json", true, "claudeAiOauth"},
    {"claude", ".claude.json", true,
     "oauthAccount primaryApiKey customApiKeyResponses hasCompletedOnboarding "
     "lastOnboardingVersion bypassPermissionsModeAccepted theme"},
    {"claude", ".claude/settings.json", false,
     "permissions model effortLevel theme editorMode language attribution includeCoAuthoredBy "
     "skipDangerousModePermissionPrompt"},
    {"claude", ".claude/CLAUDE.md"},
    {"codex", ".codex/auth.json", true},
    {"codex", ".codex/config.toml"},
    {"codex", ".codex/AGENTS.md"},
    {"copilot", ".copilot/config.json", true},
    {"copilot", ".copilot/copilot-instructions.md"},
    {"gemini", ".gemini/oauth_creds.json", true},
    {"gemini", ".gemini/google_accounts.json", true},
    {"gemini", ".gemini/settings.json", false, "security privacy model general ui"},
    {"gemini", ".gemini/GEMINI.md"},
    {"cursor", ".config/cursor/auth.json", true},
};

std::string LocalPath(const Spec& spec, const CarriedFile& file) {
  const agents::Profile& profile = *agents::FindProfile(spec.agent);
  if (file.path == profile.home_settings.name) return agents::HomeSettingsPath(profile, spec);
  const std::string state = std::string(profile.state_name) + "/";
  if (!file.path.starts_with(state)) return JoinPath(spec.home, file.path);
  return JoinPath(agents::StatePath(profile, spec), file.path.substr(state.size()));
}

// Empty if it has none of the file's keys.
std::string ChosenMembers(const nlohmann::json& whole, const CarriedFile& file, const Spec& spec,
                          const v1::CloudLaunch& launch) {
  nlohmann::json chosen = nlohmann::json::object();
  for (const std::string_view key : Split(file.keys, ' ')) {
    const nlohmann::json& member = MemberAt(whole, {std::string(key)});
    if (!member.is_null()) chosen[std::string(key)] = member;
  }
  if (MemberAt(whole, {"projects", spec.project, "hasTrustDialogAccepted"}) == true) {
    chosen["projects"][ToValidUtf8(launch.remote_project())]["hasTrustDialogAccepted"] = true;
  }
  return chosen.empty() ? "" : chosen.dump();
}

void AddKeyringLogin(const Spec& spec, const Host& host, v1::CloudLaunch& launch) try {
  const std::optional<KeyringLogin>& login = spec.provider.keyring;
  const std::string secret = ReadKeyringLogin(spec, host);
  if (!login || secret.empty()) return;
  Put(launch.mutable_login()->mutable_variables(), login->variable, secret);
  for (const auto& [name, value] : login->settings) Put(launch.mutable_variables(), name, value);
  launch.mutable_login()->add_sources("your keyring");
} catch (const UserError& error) {
  launch.add_notices(spec.agent + "'s login does not go along: " + error.what());
}

}  // namespace

void AddAgentLogin(const Spec& spec, const Host& host, v1::CloudLaunch& launch) {
  AddKeyringLogin(spec, host, launch);
  for (const CarriedFile& file : kCarriedFiles) {
    if (file.agent != spec.agent) continue;
    const std::string path = LocalPath(spec, file);
    // A sandbox writes the agent's state, so a link there could lead to any secret.
    if (file.is_login && host.Stat(path).kind != NodeKind::kFile) continue;
    const std::string real = ResolvePath(host, path).path;
    if (spec.files.Governing(real).access == Access::kNone) continue;
    const std::string text =
        file.keys.empty() ? ReadSettingsFile(host, path).value_or("")
                          : ChosenMembers(agents::ReadSettings(host, path), file, spec, launch);
    if (text.empty()) continue;
    if (file.is_login) {
      Put(launch.mutable_login()->mutable_files(), file.path, text);
      launch.mutable_login()->add_sources(AbbreviateHome(path, spec.home));
    } else if (Redact(text) == text) {
      Put(launch.mutable_home_files(), file.path, text);
    } else {
      launch.add_notices(AbbreviateHome(path, spec.home) + " holds a secret, so it stays here");
    }
  }
}

}  // namespace agentjail::cloud
