#include "daemon/agents/state_view.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/files/session_view.h"

namespace agentjail::agents {
namespace {

constexpr size_t kMaxShownEntries = 2000;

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

class StateView {
 public:
  StateView(const Preparation& preparation, const Profile& profile, const Pin& pin,
            WriteBack& write_back)
      : preparation_(preparation),
        spec_(preparation.spec),
        host_(preparation.host),
        profile_(profile),
        pin_(pin),
        write_back_(write_back),
        real_(write_back.real_directory()),
        copy_(write_back.copy_directory()),
        makes_files_(MakesFiles(preparation)),
        mounted_(HasMounts(spec_.tier)) {}

  void Show() {
    if (Contains(real_, spec_.home) || Contains(spec_.state_directory, real_)) {
      throw UserError(real_ + " cannot be " + spec_.agent +
                      "'s state directory; give it a directory of its own");
    }
    if (makes_files_) MakeRealState();
    if (!mounted_ && profile_.state_variable.empty()) return ShowRealState();
    Request(BackedBy(WritableRule(StatePath(profile_, spec_)), copy_));
    if (!mounted_) {
      spec_.environment[std::string(profile_.state_variable)] =
          profile_.variable_names_home ? ParentOf(copy_) : copy_;
    }
    for (const SettingsFile& file : profile_.settings) CopySettings(file);
    if (!profile_.home_settings.name.empty()) CopyHomeSettings();
    AddPinnedFiles();
    for (const std::string& name : EntriesToShow()) ShowEntry(name);
  }

 private:
  void Request(PathRule rule) {
    if (pin_.confined()) spec_.requested_paths.push_back(std::move(rule));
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
    MakeDirectories(write_back_.base_directory());
    for (const std::string_view name : profile_.state) {
      const std::string path = JoinPath(real_, name);
      name.ends_with('/') ? MakeDirectories(NormalizePath(path)) : MakeIfAbsent(path);
    }
  }

  // `real` may be a link into the user's dotfiles, which may even be the project.
  void Copy(const SettingsFile& file, const std::string& real, const std::string& copy) {
    const ResolvedPath target = ResolvePath(host_, real);
    const std::string base = JoinPath(write_back_.base_directory(), file.name);
    write_back_.AddSettings({file, target.path, copy, base});
    write_back_.AddShown(std::string(file.name));
    if (target.path != real && ParentOf(copy) == copy_) Request(ReadOnlyRule(target.path));
    if (!makes_files_) return;
    const auto pinned = pin_.settings.find(std::string(file.name));
    const auto text = pinned == pin_.settings.end()
                          ? ReadRegularFile(target.path, kMaxSettingsBytes)
                          : pinned->second;
    if (!text) return;
    WriteNewFile(copy, *text);
    WriteNewFile(base, *text);
  }

  void CopySettings(const SettingsFile& file) {
    Copy(file, JoinPath(real_, file.name), JoinPath(copy_, file.name));
  }

  // HOME is read-only, so the agent rewrites this one in place.
  void CopyHomeSettings() {
    const SettingsFile& file = profile_.home_settings;
    const std::string real = HomeSettingsPath(profile_, spec_);
    if (ParentOf(real) != spec_.home) return CopySettings(file);
    if (makes_files_ && host_.Stat(real).kind == NodeKind::kAbsent) {
      WriteFileAtomically(real, "{}\n");
    }
    if (!mounted_) return Copy(file, real, JoinPath(copy_, file.name));
    const std::string copy = JoinPath(ParentOf(copy_), file.name);
    Copy(file, real, copy);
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
      write_back_.AddShown(name);
      ShowWithAdditions(preparation_, JoinPath(real_, name), JoinPath(copy_, name), beneath);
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
    const std::string real = JoinPath(real_, name);
    const Node node = host_.Stat(real);
    const Role role = write_back_.layout().RoleOf(name, node);
    if (role == Role::kSettings || role == Role::kDisposable || pinned_.contains(name)) return;
    if (node.kind == NodeKind::kFile && role == Role::kDatabase && makes_files_) {
      if (UniqueFd lock = LockDatabase(real)) {
        write_back_.Hold(std::move(lock));
        for (const char* suffix : {"-wal", "-shm"}) {
          MakeIfAbsent(real + suffix);
          names.insert(name + suffix);
        }
      }
    }
    if (node.kind == NodeKind::kFile && role == Role::kState &&
        !write_back_.layout().IsListed(name)) {
      if (!makes_files_) return;
      if (const auto text = host_.Read(real, kMaxCopiedBytes)) {
        WriteNewFile(JoinPath(copy_, name), *text, node.mode & 0666);
        WriteNewFile(JoinPath(write_back_.base_directory(), name), *text);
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
    if (own.empty() || !write_back_.layout().IsListed(name) || name == "policies") return false;
    const std::string real = JoinPath(real_, name);
    const std::string shown = JoinPath(copy_, name);
    write_back_.AddShown(name);
    Request(BackedBy(WritableRule(real), own));
    if (!makes_files_) return true;
    const bool is_file = std::ranges::count(profile_.state, name) > 0;
    MakeDirectories(is_file ? std::string(ParentOf(own)) : own);
    if (is_file) MakeIfAbsent(own);
    if (!HasMounts(spec_.tier)) {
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
    const Role role = write_back_.layout().RoleOf(name, node);
    const bool is_link = node.kind == NodeKind::kSymlink;
    write_back_.AddShown(name);
    if (role == Role::kDatabase && preparation_.resumed) {
      write_back_.Hold(LockDatabase(real));
    }
    const std::string shown = JoinPath(copy_, name);
    // An agent makes its locks beside what a symbolic link leads to, where it cannot write.
    const bool share =
        ConfinedInPlace(spec_.tier) && node.kind == NodeKind::kFile && role != Role::kTrigger;
    if (makes_files_ && (is_link || !mounted_) &&
        (!share || link(real.c_str(), shown.c_str()) == -1)) {
      MakeLink(mounted_ ? host_.LinkTarget(real) : real, shown);
    }
    if (role == Role::kTrigger) {
      PathRule rule = ReadOnlyRule(real);
      rule.limit_only = is_link;
      Request(std::move(rule));
    } else if (!is_link || write_back_.layout().IsListed(name)) {
      Request(WritableRule(real));
    }
  }

  const Preparation& preparation_;
  Spec& spec_;
  const Host& host_;
  const Profile& profile_;
  const Pin& pin_;
  WriteBack& write_back_;
  const std::string& real_;
  const std::string& copy_;
  bool makes_files_;
  bool mounted_;  // Otherwise a variable leads the agent to the copy, and links lead back.
  std::set<std::string> pinned_;
};

}  // namespace

void ShowState(const Preparation& preparation, const Profile& profile, const Pin& pin,
               WriteBack& write_back) {
  StateView(preparation, profile, pin, write_back).Show();
}

void ShowWithAdditions(const Preparation& preparation, const std::string& real,
                       const std::string& stand_in, const std::set<std::string>& additions) {
  const bool confined = preparation.spec.tier != Tier::kNone;
  const bool mounted = HasMounts(preparation.spec.tier);
  std::vector<PathRule>& rules = preparation.spec.requested_paths;
  if (confined) rules.push_back(BackedBy(ReadOnlyRule(real), stand_in));
  for (const DirectoryEntry& entry : preparation.host.List(real, kMaxShownEntries)) {
    if (additions.contains(entry.name)) continue;
    const std::string path = JoinPath(real, entry.name);
    const bool is_link = entry.kind == NodeKind::kSymlink;
    if (confined && !is_link) rules.push_back(ReadOnlyRule(path));
    if ((is_link || !mounted) && MakesFiles(preparation)) {
      MakeLink(mounted ? preparation.host.LinkTarget(path) : path, JoinPath(stand_in, entry.name));
    } else if (MakesFiles(preparation)) {
      // The launcher cannot make a mount point in a directory that is already read-only.
      const std::string point = JoinPath(stand_in, entry.name);
      entry.kind == NodeKind::kDirectory ? MakeDirectories(point) : MakeIfAbsent(point);
    }
  }
}

}  // namespace agentjail::agents
