#include "daemon/agents/state_view.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/path.h"
#include "base/text.h"
#include "daemon/agents/state_files.h"
#include "policy/agents/logins.h"
#include "policy/agents/state.h"
#include "policy/files/session_view.h"

namespace agentjail::agents {
namespace {

constexpr size_t kMaxShownEntries = 2000;
constexpr char kUncoveredMarker[] = "agent-uncovered";

PathRule ReadOnlyRule(std::string path) {
  return {
      .path = std::move(path), .access = Access::kRead, .path_class = PathClass::kAgentSettings};
}

PathRule WritableRule(std::string path) {
  return {.path = std::move(path), .access = Access::kWrite, .path_class = PathClass::kAgentState};
}

PathRule BackedBy(PathRule rule, std::string other_path) {
  rule.backing = Backing::kOtherPath;
  rule.content = std::move(other_path);
  return rule;
}

void MakeLink(const std::string& target, const std::string& path) {
  Check(symlink(target.c_str(), path.c_str()), "link", path);
}

void MakeIfAbsent(const std::string& path) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file && errno != EEXIST) ThrowErrno("create", path);
}

std::string CopyDirectory(const Preparation& preparation, const Profile& profile) {
  return JoinPath(JoinPath(preparation.scratch_directory, kCopyHome), profile.state_name);
}

bool IsInProject(const Spec& spec, const std::string& path) {
  return Contains(spec.project, ParentOf(path)) && !Contains(spec.project, spec.home);
}

// Whether the private directory is mounted over the real one. Not where that is part of the
// project, as with dotfiles: git would take our copies for the user's changes.
bool CoversRealState(const Preparation& preparation, const StateRecord& record) {
  const Spec& spec = preparation.spec;
  if (!HasMounts(spec.tier)) return false;
  if (preparation.resumed) {
    const std::string marker = JoinPath(preparation.scratch_directory, kUncoveredMarker);
    return preparation.host.Stat(marker).kind == NodeKind::kAbsent;
  }
  return !IsInProject(spec, record.real) || record.profile->state_variable.empty();
}

class StateView {
 public:
  StateView(const Preparation& preparation, const Pin& pin, AgentFiles& files)
      : preparation_(preparation),
        spec_(preparation.spec),
        host_(preparation.host),
        profile_(*files.record.profile),
        pin_(pin),
        record_(files.record),
        held_(files.held),
        real_(record_.real),
        copy_(CopyDirectory(preparation, profile_)),
        base_(JoinPath(preparation.scratch_directory, kBaseFolder)),
        layout_(profile_, host_, real_),
        makes_files_(MakesFiles(preparation)),
        mounted_(CoversRealState(preparation, record_)) {}

  void Show() {
    if (Contains(real_, spec_.home) || Contains(spec_.state_directory, real_)) {
      throw UserError(real_ + " cannot be " + spec_.agent +
                      "'s state directory; give it a directory of its own");
    }
    if (makes_files_) MakeRealState();
    if (!mounted_ && profile_.state_variable.empty()) return ShowRealState();
    RequestInstead(WritableRule(StatePath(profile_, spec_)), copy_);
    if (!mounted_ && IsInProject(spec_, real_)) ShowAsPartOfProject();
    if (!mounted_) {
      spec_.environment[std::string(profile_.state_variable)] =
          profile_.variable_names_home ? ParentOf(copy_) : copy_;
    }
    for (const SettingsFile& file : profile_.settings) CopySettings(file);
    if (!profile_.home_settings.name.empty()) CopyHomeSettings();
    AddPinnedFiles();
    FollowLinkedLogins();
    for (const std::string& name : EntriesToShow()) ShowEntry(name);
  }

 private:
  void Request(PathRule rule) {
    if (pin_.confined()) spec_.requested_paths.push_back(std::move(rule));
  }

  // Where it is not to be mounted in place of `rule.path`, `other` is shown at its own path.
  void RequestInstead(PathRule rule, const std::string& other) {
    if (HasMounts(spec_.tier) && !mounted_) rule.path = other;
    Request(BackedBy(std::move(rule), other));
  }

  // git must be able to read it. What the agent's other runs generate may hold their secrets.
  void ShowAsPartOfProject() {
    Request(ReadOnlyRule(real_));
    for (const DirectoryEntry& entry : host_.List(real_, kMaxShownEntries)) {
      const auto names = [&](std::string_view glob) { return GlobMatch(glob, entry.name); };
      if (std::ranges::none_of(profile_.disposable, names)) continue;
      Request({.path = JoinPath(real_, entry.name), .path_class = PathClass::kSecret});
    }
  }

  // Nothing can lead this agent to a copy, so it can read its settings but not change them.
  void ShowRealState() {
    Request(ReadOnlyRule(real_));
    for (const std::string_view name : profile_.state) {
      Request(WritableRule(NormalizePath(JoinPath(real_, name))));
    }
  }

  void MakeRealState() {
    MakeDirectories(real_);
    MakeDirectories(copy_);
    MakeDirectories(base_);
    chmod(copy_.c_str(), (host_.Stat(real_).mode & 0777) | S_IRWXU);
    if (!mounted_) MakeIfAbsent(JoinPath(preparation_.scratch_directory, kUncoveredMarker));
    for (const std::string_view name : profile_.state) {
      const std::string path = JoinPath(real_, name);
      name.ends_with('/') ? MakeDirectories(NormalizePath(path)) : MakeIfAbsent(path);
    }
  }

  // `real` may be a link into the user's dotfiles, which may even be the project.
  void Copy(const SettingsFile& file, const std::string& real, const std::string& copy) {
    const ResolvedPath target = ResolvePath(host_, real);
    const std::string base = JoinPath(base_, file.name);
    const size_t scratch_size = preparation_.scratch_directory.size() + 1;
    record_.settings.push_back(
        {file, target.path, copy.substr(scratch_size), base.substr(scratch_size)});
    record_.shown.emplace(file.name);
    if (target.path != real && ParentOf(copy) == copy_) Request(ReadOnlyRule(target.path));
    if (!makes_files_) return;
    const auto pinned = pin_.settings.find(std::string(file.name));
    const auto text = pinned == pin_.settings.end()
                          ? ReadRegularFile(target.path, kMaxSettingsBytes)
                          : pinned->second;
    if (!text) return;
    WriteCopy(copy, *text, target.path);
    WriteNewFile(base, *text);
  }

  void CopySettings(const SettingsFile& file) {
    Copy(file, JoinPath(real_, file.name), JoinPath(copy_, file.name));
  }

  // HOME is read-only, so the agent could neither lock nor replace this one there.
  // With the variable set, it looks in the state directory.
  void CopyHomeSettings() {
    const SettingsFile& file = profile_.home_settings;
    const std::string real = HomeSettingsPath(profile_, spec_);
    record_.home_settings_lock =
        ResolvePath(host_, ParentOf(real)).path + "/" + std::string(file.name) + ".lock";
    if (ParentOf(real) != spec_.home) return CopySettings(file);
    if (makes_files_ && host_.Stat(real).kind == NodeKind::kAbsent) {
      WriteFileAtomically(real, "{}\n");
    }
    // A running sandbox keeps the place that it was given.
    const std::string beside = JoinPath(ParentOf(copy_), file.name);
    const bool is_beside = preparation_.resumed && host_.Stat(beside).kind == NodeKind::kFile;
    const std::string copy = is_beside ? beside : JoinPath(copy_, file.name);
    Copy(file, real, copy);
    if (!mounted_) return;
    spec_.environment[std::string(profile_.state_variable)] = StatePath(profile_, spec_);
    if (makes_files_) MakeIfAbsent(copy);
    Request(BackedBy(WritableRule(real), copy));
  }

  void AddPinnedFiles() {
    std::map<std::string, std::set<std::string>> additions;
    for (const auto& [name, text] : pin_.state_files) {
      const std::vector<std::string_view> parts = Split(name, '/');
      std::set<std::string>& beneath = additions[std::string(parts[0])];
      if (parts.size() > 1) beneath.emplace(parts[1]);
      if (!makes_files_) continue;
      MakeDirectories(std::string(ParentOf(JoinPath(copy_, name))));
      WriteNewFile(JoinPath(copy_, name), text);
    }
    for (const auto& [name, beneath] : additions) {
      pinned_.insert(name);
      record_.shown.insert(name);
      ShowWithAdditions(name, beneath);
    }
  }

  // Shows our own entry, read-only, with the entries of the real one that it lacks.
  void ShowWithAdditions(const std::string& name, const std::set<std::string>& additions) {
    const std::string stand_in = JoinPath(copy_, name);
    const ResolvedPath real = ResolvePath(host_, JoinPath(real_, name));
    const bool binds = mounted_ && real.links.empty();
    RequestInstead(ReadOnlyRule(JoinPath(real_, name)), stand_in);
    if (!real.links.empty()) Request(ReadOnlyRule(real.path));
    for (const DirectoryEntry& entry : host_.List(real.path, kMaxShownEntries)) {
      if (additions.contains(entry.name)) continue;
      const std::string path = JoinPath(real.path, entry.name);
      const std::string shown = JoinPath(stand_in, entry.name);
      const bool is_link = entry.kind == NodeKind::kSymlink;
      if (!is_link && real.links.empty()) Request(ReadOnlyRule(path));
      if (!makes_files_) continue;
      // The launcher cannot make a mount point in a directory that is already read-only.
      if (is_link || !binds) {
        MakeLink(binds ? host_.LinkTarget(path) : path, shown);
      } else if (entry.kind == NodeKind::kDirectory) {
        MakeDirectories(shown);
      } else {
        MakeIfAbsent(shown);
      }
    }
  }

  // An agent would rename its new login over a link, and so leave the old one behind it.
  void FollowLinkedLogins() {
    for (const std::string_view name : LoginsOf(profile_.name)) {
      const std::string real = JoinPath(real_, name);
      if (host_.Stat(real).kind != NodeKind::kSymlink) continue;
      const ResolvedPath target = ResolvePath(host_, real);
      if (target.kind != NodeKind::kFile) continue;
      record_.linked_logins[std::string(name)] = target.path;
      Request(ReadOnlyRule(target.path));
    }
  }

  // Copies the entries that are not to be shown. The choice is kept for a restarted daemon.
  std::set<std::string> EntriesToShow() {
    const std::string list = JoinPath(preparation_.scratch_directory, "agent-shown.v1");
    std::set<std::string> names;
    if (preparation_.resumed) {
      const std::string text = ReadFile(list, kMaxSettingsBytes).value_or("");
      for (const std::string_view name : Split(text, '/')) {
        if (!name.empty()) names.emplace(name);
      }
      return names;
    }
    const std::vector<DirectoryEntry> entries = host_.List(real_, kMaxShownEntries);
    if (entries.size() == kMaxShownEntries) {
      spec_.notices.push_back(real_ + " has more entries than the limit of " +
                              std::to_string(kMaxShownEntries) + "; the rest are left out");
    }
    for (const DirectoryEntry& entry : entries) Choose(entry.name, names);
    if (makes_files_) WriteNewFile(list, Join(std::vector(names.begin(), names.end()), "/"));
    return names;
  }

  void Choose(const std::string& name, std::set<std::string>& names) {
    const auto linked = record_.linked_logins.find(name);
    const std::string real =
        linked == record_.linked_logins.end() ? JoinPath(real_, name) : linked->second;
    const Node node = host_.Stat(real);
    const Role role = layout_.RoleOf(name, node);
    if (role == Role::kSettings || role == Role::kDisposable || pinned_.contains(name)) return;
    if (node.kind == NodeKind::kFile && role == Role::kDatabase && makes_files_) {
      if (UniqueFd lock = LockDatabase(real)) {
        held_.push_back(std::move(lock));
        for (const char* suffix : {"-wal", "-shm"}) {
          MakeIfAbsent(real + suffix);
          names.insert(name + suffix);
        }
      }
    }
    if (node.kind == NodeKind::kFile && role == Role::kState && !layout_.IsListed(name)) {
      if (!makes_files_) return;
      if (const auto text = host_.Read(real, kMaxCopiedBytes)) {
        WriteCopy(JoinPath(copy_, name), *text, real);
        WriteNewFile(JoinPath(base_, name), *text);
        return;
      }
    }
    if (node.kind == NodeKind::kFile || node.kind == NodeKind::kDirectory ||
        node.kind == NodeKind::kSymlink) {
      names.insert(name);
    }
  }

  // SQLite's reader's lock, on a database with a write-ahead log. While it is held, no connection
  // is the last, so none deletes the log files that the sandbox has mounted.
  static UniqueFd LockDatabase(const std::string& path) {
    constexpr off_t kWriteVersionOffset = 18;
    UniqueFd database(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    char version = 0;
    if (pread(database.get(), &version, 1, kWriteVersionOffset) != 1 || version != 2) return {};
    struct flock shared {};
    shared.l_type = F_RDLCK;
    shared.l_whence = SEEK_SET;
    shared.l_start = 0x40000002;
    shared.l_len = 510;
    fcntl(database.get(), F_OFD_SETLK, &shared);
    return database;
  }

  // A session has conversations of its own. Gemini's `policies` are the user's choices.
  bool ShowSessionsOwn(const std::string& name) {
    const std::string own = SessionAgentState(spec_, name);
    if (own.empty() || !layout_.IsListed(name) || name == "policies") return false;
    const std::string real = JoinPath(real_, name);
    const std::string shown = JoinPath(copy_, name);
    record_.shown.insert(name);
    RequestInstead(WritableRule(real), own);
    if (!makes_files_) return true;
    const bool is_file = std::ranges::count(profile_.state, name) > 0;
    MakeDirectories(is_file ? std::string(ParentOf(own)) : own);
    if (is_file) MakeIfAbsent(own);
    if (!mounted_) {
      if (!is_file || link(own.c_str(), shown.c_str()) == -1) MakeLink(own, shown);
    } else if (host_.Stat(real).kind == NodeKind::kSymlink) {
      MakeLink(host_.LinkTarget(real), shown);
    }
    return true;
  }

  void ShowEntry(const std::string& name) {
    if (ShowSessionsOwn(name)) return;
    const std::string real = JoinPath(real_, name);
    const Node node = host_.Stat(real);
    const Role role = layout_.RoleOf(name, node);
    const bool is_link = node.kind == NodeKind::kSymlink;
    record_.shown.insert(name);
    if (role == Role::kDatabase && preparation_.resumed) {
      held_.push_back(LockDatabase(real));
    }
    const std::string shown = JoinPath(copy_, name);
    // An agent makes its locks beside what a symbolic link leads to, where it cannot write.
    const bool share =
        pin_.confined() && !mounted_ && node.kind == NodeKind::kFile && role != Role::kTrigger;
    if (makes_files_ && (is_link || !mounted_) &&
        (!share || link(real.c_str(), shown.c_str()) == -1)) {
      MakeLink(mounted_ ? host_.LinkTarget(real) : real, shown);
    }
    if (role == Role::kTrigger) {
      PathRule rule = ReadOnlyRule(real);
      rule.limit_only = is_link;
      Request(std::move(rule));
    } else if (!is_link || layout_.IsListed(name)) {
      Request(WritableRule(real));
    }
  }

  const Preparation& preparation_;
  Spec& spec_;
  const Host& host_;
  const Profile& profile_;
  const Pin& pin_;
  StateRecord& record_;
  std::vector<UniqueFd>& held_;
  const std::string real_;
  const std::string copy_;
  const std::string base_;
  const StateLayout layout_;
  bool makes_files_;
  bool mounted_;  // Otherwise a variable leads the agent to the copy, and links lead back.
  std::set<std::string> pinned_;
};

}  // namespace

std::string ShownStatePath(const Preparation& preparation, const StateRecord& record) {
  return CoversRealState(preparation, record) ? record.real
                                              : CopyDirectory(preparation, *record.profile);
}

void ShowState(const Preparation& preparation, const Pin& pin, AgentFiles& files) {
  StateView(preparation, pin, files).Show();
}

}  // namespace agentjail::agents
