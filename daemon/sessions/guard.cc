#include "daemon/sessions/guard.h"

#include <algorithm>

#include "base/path.h"
#include "base/text.h"
#include "policy/files/built_in.h"

namespace agentjail::sessions {
namespace {

constexpr char kRunsLater[] = "it can run programs later, outside the sandbox";

// With the spellings that some file system or other takes for it.
bool NamesGitDirectory(std::string_view component) {
  return std::ranges::any_of(Split(component, '\\'), [](std::string_view name) {
    name = name.substr(0, name.find(':'));
    name = name.substr(0, name.find_last_not_of(". ") + 1);
    return name == ".git" || name == "git~1";
  });
}

// File systems that ignore case also take the long s and the Kelvin sign for their plain letters.
std::string FoldCase(std::string_view path) {
  std::string folded = ToLower(path);
  for (const auto& [odd, plain] :
       {std::pair<std::string_view, const char*>{"\u017f", "s"}, {"\u212a", "k"}}) {
    for (size_t at; (at = folded.find(odd)) != folded.npos;) folded.replace(at, odd.size(), plain);
  }
  return folded;
}

bool HasTriggerName(std::string_view path, const Entry& entry) {
  static const std::vector<std::string_view> triggers = ProjectTriggerNames();
  const std::string folded = FoldCase(path);
  if (std::ranges::any_of(Split(folded, '/'), NamesGitDirectory)) return true;
  if (S_ISLNK(entry.mode) && NameOf(folded) == ".gitmodules") return true;
  const std::string bounded = "/" + folded + "/";
  return std::ranges::any_of(triggers, [&](std::string_view trigger) {
    // A link in the place of .vscode would supply .vscode/tasks.json.
    return bounded.find("/" + std::string(trigger) + "/") != bounded.npos ||
           (S_ISLNK(entry.mode) && NameOf(folded) == DirectoryOf(trigger));
  });
}

std::string WhyUnwritable(const PathRule& rule) {
  if (rule.path_class == PathClass::kPolicy) return "it is protected by " + rule.source;
  if (rule.path_class == PathClass::kSensitiveName || rule.path_class == PathClass::kSecret) {
    return "it may hold a secret of yours";
  }
  return rule.limit_only ? kRunsLater : "a sandbox may not write there";
}

}  // namespace

Guard MakeGuard(std::shared_ptr<const Spec> spec, std::string project) {
  return [spec = std::move(spec), project = std::move(project)](const std::string& path,
                                                                const Entry& entry) -> std::string {
    if (HasTriggerName(path, entry)) return kRunsLater;
    const std::string whole = JoinPath(project, path);
    const FileRules& files = spec->files;
    if (files.Governing(whole).access != Access::kWrite)
      return WhyUnwritable(files.Governing(whole));
    if (const auto link = files.links().find(whole);
        link != files.links().end() && link->second.pinned) {
      return "it is a link that leads to a protected file";
    }
    for (const auto& [place, rule] : files.all()) {
      if (rule.access == Access::kWrite || !rule.limit_only || !Contains(project, place)) continue;
      const bool supplies = S_ISLNK(entry.mode) && Contains(whole, place);
      if (supplies || (rule.quarantine && Contains(FoldCase(place), FoldCase(whole)))) {
        return WhyUnwritable(rule);
      }
    }
    return "";
  };
}

// Git takes a directory with HEAD, objects and refs for a repository, whatever its name. A later
// apply could add the two folders, so HEAD and settings never come together even without them.
bool ConfiguresBareRepository(const std::string& path,
                              const std::function<bool(const std::string&)>& exists) {
  const std::string name = NameOf(path);
  const bool is_hook = NameOf(DirectoryOf(path)) == "hooks";
  const std::string directory = DirectoryOf(is_hook ? DirectoryOf(path) : path);
  const auto has = [&](const char* entry) { return exists(Beneath(directory, entry)); };
  const auto is_repository = [&] { return has("commondir") || (has("objects") && has("refs")); };
  if (is_hook || name == "config" || name == "config.worktree" || name == "commondir") {
    return has("HEAD") || is_repository();
  }
  return name == "HEAD" && (has("config") || has("hooks") || is_repository());
}

}  // namespace agentjail::sessions
