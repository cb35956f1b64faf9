#include "daemon/approvals/dependencies.h"

#include <sys/stat.h>

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "base/digest.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "daemon/host/user_programs.h"
#include "policy/files/session_view.h"

namespace agentjail {
namespace {

constexpr size_t kMaxDependencies = 2000;
constexpr size_t kMaxLookUps = 200000;
constexpr size_t kMaxListed = 20000;
constexpr size_t kMaxHashedBytes = size_t{1} << 20;  // Of one file.
constexpr size_t kMaxReadBytes = size_t{64} << 20;

// Both are lists of globs.
struct Convention {
  std::string_view programs;
  std::string_view files;
};

constexpr Convention kConventions[] = {
    {"docker docker-compose podman podman-compose nerdctl",
     "*compose*.y*ml Dockerfile* *.Dockerfile Containerfile* .dockerignore docker-bake.* .env"},
    {"make gmake", "GNUmakefile [Mm]akefile *.mk"},
    {"just", "[Jj]ustfile .justfile .env"},
    {"task", "[Tt]askfile*.y*ml .env"},
    {"npm npx pnpm yarn bun bunx corepack",
     "package.json package-lock.json pnpm-*.yaml yarn.lock bun.lock* bunfig.toml .npmrc .yarnrc* "
     ".pnpmfile.cjs"},
    {"python python[0-9]* pip pip[0-9]* uv uvx poetry pytest tox nox",
     "pyproject.toml setup.py setup.cfg requirements*.txt uv.lock uv.toml poetry.lock tox.ini "
     "pytest.ini conftest.py noxfile.py .python-version"},
    {"cargo", "Cargo.toml Cargo.lock build.rs rust-toolchain* .cargo"},
    {"go", "go.mod go.sum go.work"},
    {"mvn mvnw gradle gradlew", "pom.xml .mvn *.gradle *.gradle.kts gradle.properties gradle"},
    {"bundle rake rails", "Gemfile Gemfile.lock Rakefile *.gemspec"},
    {"cmake meson ninja", "CMakeLists.txt CMake*Presets.json meson.build build.ninja"},
    {"terraform tofu terragrunt", "*.tf *.tf.json *.tfvars *.hcl"},
    {"vagrant", "Vagrantfile"},
    {"ansible ansible-*", "ansible.cfg inventory* roles"},
    {"helm helmfile kubectl kustomize skaffold tilt",
     "Chart.yaml values*.y*ml helmfile.y*ml kustomization.y*ml skaffold.y*ml Tiltfile"},
    {"nix nix-*", "*.nix flake.lock"},
};

bool MatchesAny(std::string_view globs, std::string_view name) {
  return std::ranges::any_of(Split(globs, ' '),
                             [&](std::string_view glob) { return GlobMatch(glob, name); });
}

// The pieces of a command or script that may be paths. What follows `>` is written, not read.
std::set<std::string> PossibleNames(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n\"'`=:;,|&<>()[]{}@$";
  std::set<std::string> names;
  for (size_t start = text.find_first_not_of(kSeparators); start != text.npos;) {
    const size_t end = std::min(text.find_first_of(kSeparators, start), text.size());
    const size_t before = start == 0 ? text.npos : text.find_last_not_of(" \"'", start - 1);
    const bool is_output = before != text.npos && text[before] == '>';
    const std::string_view name = text.substr(start, end - start);
    if (!is_output && name.size() < 1024) {
      names.emplace(name);
      // As in `-fFILE`, and in `$(dirname $0)/FILE` or `$ROOT/FILE`.
      if (name.size() > 2 && name[0] == '-') names.emplace(name.substr(2));
      const size_t slash = name.find('/');
      const bool computed =
          start > 0 && std::string_view("$)}\"").find(text[start - 1]) != text.npos;
      if (computed && slash < name.size() - 1) names.emplace(name.substr(slash + 1));
    }
    start = text.find_first_not_of(kSeparators, end);
  }
  return names;
}

// Lists of other files and prose name much that no command runs.
bool IsWorthReading(std::string_view path, std::string_view content) {
  return content.find('\0') == content.npos &&
         !MatchesAny("*lock* *.sum *.md *.rst *.log *.csv .*ignore", BaseName(path));
}

class DependencySearch {
 public:
  DependencySearch(const Spec& spec, const Host& host, const std::string& directory)
      : spec_(spec), host_(host), directory_(directory) {}

  Dependencies Run(const std::vector<std::string>& words, Trees trees) && {
    std::set<std::string> names(words.begin(), words.end());
    for (const std::string& word : words) names.merge(PossibleNames(word));
    NoteTools(names);
    // An unknown program may read any of them.
    if (conventions_.empty()) {
      for (const Convention& convention : kConventions) conventions_.insert(&convention);
    }
    for (const std::string& name : names) {
      if (!name.empty()) AddOperand(name, trees);
    }
    size_t conventions_applied = 0;
    while (found_.complete && (!unread_.empty() || conventions_applied < conventions_.size())) {
      conventions_applied = conventions_.size();
      AddConventionalAround();
      for (const auto& [path, content] : std::exchange(unread_, {})) AddNamedIn(path, content);
    }
    return std::move(found_);
  }

 private:
  void NoteTools(const std::set<std::string>& names) {
    for (const Convention& convention : kConventions) {
      for (const std::string_view glob : Split(convention.programs, ' ')) {
        const auto is_tool = [&](const std::string& name) {
          return GlobMatch(glob, BaseName(name));
        };
        if (std::ranges::any_of(names, is_tool)) conventions_.insert(&convention);
      }
    }
  }

  // Absent unless the sandbox can change it.
  ResolvedPath LookUp(const std::string& path) {
    if (++look_ups_ > kMaxLookUps) found_.complete = false;
    if (!found_.complete || host_.Stat(path).kind == NodeKind::kAbsent) return {};
    return SandboxControls(spec_, host_, path) ? ResolvePath(host_, path) : ResolvedPath();
  }

  void AddOperand(const std::string& name, Trees trees) {
    const std::string path = JoinPath(directory_, ExpandHome(name, spec_.home));
    if (name.find_first_of("*?") != name.npos) {
      const std::string parent(ParentOf(path));
      for (const DirectoryEntry& entry : host_.List(parent, kMaxListed)) {
        if (GlobMatch(BaseName(path), entry.name)) AddFile(JoinPath(parent, entry.name));
      }
    }
    const ResolvedPath target = LookUp(path);
    // All of /tmp is a place to work in, not an input.
    const bool is_tree = target.kind == NodeKind::kDirectory && target.path != "/tmp";
    if (!is_tree) AddFile(path);
    if (is_tree) trees == Trees::kWhole ? AddTree(path) : AddConventional(target.path);
    AddFile(path + ".py");  // As in `python -m NAME`.
  }

  void AddTree(const std::string& path) {
    const ResolvedPath target = LookUp(path);
    if (target.kind != NodeKind::kDirectory) return AddFile(path);
    if (!target.links.empty()) Record(path, "link " + target.path);
    if (!IsWritable(target.path) || !trees_.insert(target.path).second) return;
    for (const DirectoryEntry& entry : ListAll(target.path)) {
      if (!MatchesAny(".git __pycache__", entry.name)) AddTree(JoinPath(target.path, entry.name));
    }
  }

  bool IsWritable(const std::string& canonical) const {
    return spec_.files.Governing(canonical).access == Access::kWrite;
  }

  std::vector<DirectoryEntry> ListAll(const std::string& directory) {
    std::vector<DirectoryEntry> entries = host_.List(directory, kMaxListed);
    if (entries.size() == kMaxListed) found_.complete = false;
    return entries;
  }

  void AddFile(const std::string& path) {
    const ResolvedPath target = LookUp(path);
    if (target.kind != NodeKind::kFile) return;
    if (!target.links.empty()) Record(path, "link " + target.path);
    if (!IsWritable(target.path) || found_.digests.contains(target.path)) return;
    if (std::optional<std::string> content = host_.Read(target.path, kMaxHashedBytes)) {
      Record(target.path, "content " + *content);
      read_bytes_ += content->size();
      if (read_bytes_ > kMaxReadBytes) found_.complete = false;
      if (IsWorthReading(target.path, *content)) unread_.emplace_back(target.path, *content);
      return;
    }
    // No process can set the time of a change.
    struct stat status {};
    stat(OnHost(spec_, target.path).c_str(), &status);
    Record(target.path, "changed " + std::to_string(ChangeTime(status).tv_sec) + "." +
                            std::to_string(ChangeTime(status).tv_nsec) + " inode " +
                            std::to_string(status.st_ino));
  }

  void Record(const std::string& path, const std::string& state) {
    found_.digests.emplace(NormalizePath(path), ToHex(Sha256Digest(state)));
    if (found_.digests.size() > kMaxDependencies) found_.complete = false;
  }

  void AddConventional(const std::string& directory) {
    if (!listed_.emplace(directory, conventions_.size()).second) return;
    for (const DirectoryEntry& entry : ListAll(directory)) {
      const auto names_it = [&](const Convention* each) {
        return MatchesAny(each->files, entry.name);
      };
      if (std::ranges::any_of(conventions_, names_it)) AddTree(JoinPath(directory, entry.name));
    }
  }

  // Many tools look in each parent too.
  void AddConventionalAround() {
    std::string place = directory_;
    AddConventional(place);
    while (place != spec_.project && Contains(spec_.project, place)) {
      place = std::string(ParentOf(place));
      AddConventional(place);
    }
  }

  // A directory that a file names, such as a build context or a volume, is not followed whole:
  // every edit of the sources would end the approval.
  void AddNamedIn(const std::string& file, const std::string& content) {
    const std::set<std::string> names = PossibleNames(content);
    NoteTools(names);
    const std::string_view base = BaseName(file);
    const std::string extension(base.substr(std::min(base.rfind('.'), base.size())));
    const bool imports = MatchesAny(".py .js .mjs .cjs .ts .rb", extension);
    for (const std::string& place : std::set{directory_, std::string(ParentOf(file))}) {
      for (std::string name : names) {
        const ResolvedPath target = LookUp(JoinPath(place, name));
        if (target.kind == NodeKind::kFile) AddFile(JoinPath(place, name));
        if (target.kind == NodeKind::kDirectory && Contains(spec_.project, target.path)) {
          AddConventional(target.path);
        }
        if (extension == ".py") std::ranges::replace(name, '.', '/');
        if (imports) AddFile(JoinPath(place, name + extension));
      }
    }
  }

  const Spec& spec_;
  const Host& host_;
  const std::string& directory_;
  Dependencies found_;
  std::set<const Convention*> conventions_;
  std::set<std::string> trees_;
  std::set<std::pair<std::string, size_t>> listed_;  // With the number of conventions then known.
  std::deque<std::pair<std::string, std::string>> unread_;
  size_t look_ups_ = 0;
  size_t read_bytes_ = 0;
};

}  // namespace

Dependencies FindDependencies(const Spec& spec, const Host& host, const std::string& directory,
                              const std::vector<std::string>& words, Trees trees) {
  return DependencySearch(spec, host, directory).Run(words, trees);
}

}  // namespace agentjail
