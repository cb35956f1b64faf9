#include "daemon/agents/project_view.h"

#include <algorithm>
#include <functional>

#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "daemon/agents/state_files.h"
#include "policy/agents/arguments.h"
#include "policy/files/git_layout.h"
#include "policy/files/resolve.h"
#include "policy/files/session_view.h"

namespace agentjail::agents {
namespace {

// The user's own rules for the directory must not be outranked by ours for its entries.
bool PolicyMentions(const FilePolicy& policy, std::string_view name) {
  const auto mentions = [&](const Entry& entry) { return entry.value.find(name) != name.npos; };
  return std::ranges::any_of(policy.read_write, mentions) ||
         std::ranges::any_of(policy.deny, mentions);
}

class ProjectView {
 public:
  ProjectView(const Preparation& preparation, AgentFiles& files)
      : preparation_(preparation),
        spec_(preparation.spec),
        host_(preparation.host),
        profile_(*files.record.profile),
        files_(files),
        repository_(ReadGitLayout(host_, spec_.project)),
        is_attended_(spec_.interactive && !HasFlag(spec_.argv, "-p") &&
                     !HasFlag(spec_.argv, "--print")) {}

  void Show() {
    if (!IsProject(spec_.project)) return;
    const std::string main = MainCheckout();
    if (HasMounts(spec_.tier)) {
      for (const std::string_view name : profile_.project_directories) {
        const std::string path = JoinPath(spec_.project, name);
        if (!Protect(path) || name != profile_.project_directories[0]) continue;
        ShowLocalSettings(path, /*label=*/"", /*may_add=*/main.empty());
      }
    }
    OpenWorktrees();
    if (!main.empty()) ShowMainCheckout(JoinPath(main, profile_.project_directories[0]));
  }

 private:
  bool IsProject(const std::string& path) const {
    return !Contains(path, spec_.home) && !IsHomeDirectory(host_, path, spec_.home);
  }

  // Links in a project are anyone's doing; the built-in rules deal with them.
  bool IsPlain(const std::string& path) const {
    return path != files_.record.real && ResolvePath(host_, path).links.empty();
  }

  // In a linked worktree, the agent keeps its local settings in the main one. Else empty.
  std::string MainCheckout() const {
    if (!repository_ || profile_.local_settings.name.empty()) return "";
    const std::string& common = repository_->common_directory;
    if (common == repository_->git_directory || BaseName(common) != ".git") return "";
    const std::string main(ParentOf(common));
    return IsProject(main) ? main : "";
  }

  // A marker tells a restarted daemon that `path` is a placeholder.
  void Hold(const std::string& path, const std::string& label,
            const std::function<std::optional<Placeholder>(const std::string&)>& make) {
    if (preparation_.describe_only) return;
    const std::string real = OnHost(spec_, path);
    const std::string marker = JoinPath(preparation_.scratch_directory,
                                        "agent-made-" + std::string(BaseName(path)) + label);
    std::optional<Placeholder> placeholder;
    if (!preparation_.resumed) {
      placeholder = make(real);
      if (placeholder) WriteNewFile(marker, placeholder->made().exclude);
    } else if (const FileText exclude = ReadRegularFile(marker, kMaxCopiedBytes)) {
      placeholder.emplace(PlaceholderPath{real, *exclude});
    }
    if (placeholder) files_.placeholders.insert(files_.placeholders.begin(), *placeholder);
  }

  // Returns whether there is a directory now.
  bool Protect(const std::string& path) {
    if (!IsPlain(path)) return false;
    Hold(path, "", Placeholder::MakeDirectory);
    if (host_.Stat(path).kind != NodeKind::kDirectory) return false;
    spec_.requested_paths.push_back({.path = path,
                                     .access = Access::kRead,
                                     .path_class = PathClass::kAgentSettings,
                                     .limit_only = true});
    return true;
  }

  void OpenWorktrees() {
    if (profile_.worktrees.empty()) return;
    const std::string directory = JoinPath(spec_.project, profile_.project_directories[0]);
    const std::string path = JoinPath(directory, profile_.worktrees);
    if (!IsPlain(directory) || !IsPlain(path)) return;
    if (HasMounts(spec_.tier)) {
      const bool may_be_used =
          spec_.interactive || HasFlag(spec_.argv, "--worktree") || HasFlag(spec_.argv, "-w");
      Hold(path, "", may_be_used ? Placeholder::MakeDirectory : Placeholder::Find);
    }
    if (host_.Stat(path).kind != NodeKind::kDirectory) return;
    spec_.requested_paths.push_back(
        {.path = path, .access = Access::kWrite, .path_class = PathClass::kProject});
  }

  // That checkout may be out of sight, and the user's rules in it must hold all the same.
  void ShowMainCheckout(const std::string& directory) {
    const std::string real = JoinPath(directory, profile_.local_settings.name);
    if (!IsPlain(real) || PolicyMentions(spec_.policy->file, BaseName(directory))) return;
    if (HasMounts(spec_.tier) && spec_.session.empty()) {
      Hold(directory, "-main", is_attended_ ? Placeholder::MakeDirectory : Placeholder::Find);
      ShowLocalSettings(directory, "-main", /*may_add=*/true);
    } else if (host_.Stat(real).kind == NodeKind::kFile) {
      spec_.requested_paths.push_back(
          {.path = real, .access = Access::kRead, .path_class = PathClass::kAgentSettings});
    }
  }

  void ShowLocalSettings(const std::string& directory, const std::string& label, bool may_add) {
    const SettingsFile& file = profile_.local_settings;
    if (file.name.empty() || PolicyMentions(spec_.policy->file, BaseName(directory))) return;
    const std::string real = JoinPath(directory, file.name);
    // Only a person ever answers "don't ask again".
    Hold(real, label, [&](const std::string& path) {
      if (!may_add || !is_attended_) return Placeholder::Find(path);
      return Placeholder::MakeSettings(
          path, std::string(ParentOf(ParentOf(path))),
          repository_ ? OnHost(spec_, repository_->common_directory) : "");
    });

    const SettingsCopy settings{file, OnHost(spec_, real),
                                JoinPath("agent-project" + label, file.name),
                                JoinPath(kBaseFolder + label, file.name)};
    const std::string copy = JoinPath(preparation_.scratch_directory, settings.copy);
    if (host_.Stat(preparation_.resumed ? copy : real).kind != NodeKind::kFile) return;
    if (MakesFiles(preparation_) && !CopyLocalSettings(settings)) return;
    files_.record.settings.push_back(settings);
    spec_.requested_paths.push_back({.path = real,
                                     .access = Access::kWrite,
                                     .path_class = PathClass::kAgentState,
                                     .backing = Backing::kOtherPath,
                                     .content = copy});
  }

  // A file that cannot be read stays as it is.
  bool CopyLocalSettings(const SettingsCopy& settings) const {
    if (access(settings.real.c_str(), R_OK) == -1) return false;
    const PathWithoutLinks real(settings.real);
    const FileText text = ReadRegularFile(real.get(), kMaxSettingsBytes);
    if (!text) return false;
    for (const std::string& name : {settings.copy, settings.base}) {
      const std::string path = JoinPath(preparation_.scratch_directory, name);
      MakeDirectories(std::string(ParentOf(path)));
      WriteCopy(path, *text, real.get());
    }
    return true;
  }

  const Preparation& preparation_;
  Spec& spec_;
  const Host& host_;
  const Profile& profile_;
  AgentFiles& files_;
  const std::optional<GitLayout> repository_;
  const bool is_attended_;
};

}  // namespace

void ShowProjectSettings(const Preparation& preparation, AgentFiles& files) {
  ProjectView(preparation, files).Show();
}

}  // namespace agentjail::agents
