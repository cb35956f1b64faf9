#include "client/ctl/cloud/local_files.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <filesystem>

#include "base/directories.h"
#include "base/files.h"
#include "base/path.h"
#include "base/session_names.h"
#include "base/state.h"
#include "base/text.h"
#include "client/ctl/pod/archive.h"
#include "proto/session_store.pb.h"

namespace agentjail::cloud {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxOriginBytes = 1 << 16;
constexpr size_t kMaxApplyBytes = 1 << 30;
constexpr char kPlainGitConfig[] = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n";

std::string DirectoryFor(const Record& record) {
  return fs::weakly_canonical(FetchedDirectory(StateDirectory(HomeDirectory()), record.id));
}

std::optional<std::string> OriginOf(const Record& record) {
  return ReadFile(JoinPath(DirectoryFor(record), "origin"), kMaxOriginBytes);
}

// It gets its name only once it is whole.
void Download(const Cluster& cluster, const std::string& pod, const Words& verb,
              const std::string& target, const std::string& base) {
  const std::string draft = target + ".part";
  RemoveTree(draft);
  MakeDirectories(draft);
  const std::unique_ptr<Process> kubectl = cluster.Exec(pod, verb);
  bool finished = false;
  const auto read = [&] {
    std::string block = finished ? "" : kubectl->Read();
    if (block.empty() && !std::exchange(finished, true)) cluster.Finish(*kubectl);
    return block;
  };
  pod::Unpack(read, draft, base);
  RemoveTree(target);
  fs::rename(draft, target);
}

// As with a clone, nothing that git would run comes along.
bool IsGitSetting(std::string_view path, bool is_directory) {
  const std::vector<std::string_view> names = Split(path, '/');
  const auto git = std::ranges::find(names, ".git");
  if (names.end() - git < 2) return false;
  const std::string_view last = names.back();
  // A branch or a submodule may have any of these names.
  if (std::find(git, names.end(), "refs") != names.end()) return false;
  if (last == "hooks") return !is_directory || names[names.size() - 2] != "modules";
  return !is_directory && (last == "config" || last == "config.worktree" || last == "commondir");
}

}  // namespace

std::optional<std::string> AskGit(const std::string& project, Words words) {
  words.insert(words.begin(), {"git", "-C", project});
  std::optional<Process> git;
  try {
    git.emplace(words);
  } catch (const UserError&) {
    return std::nullopt;
  }
  const Process::Ending ending = git->Finish();
  return ending.succeeded ? std::optional<std::string>(Trim(ending.output)) : std::nullopt;
}

LocalFiles::LocalFiles(const Record& record) : record_(record), directory_(DirectoryFor(record)) {
  MakeDirectories(directory_);
  lock_ = Open(directory_, O_RDONLY | O_DIRECTORY);
  Check(flock(lock_.get(), LOCK_EX), "lock", directory_);
}

LocalFiles::~LocalFiles() {
  try {
    for (const std::string& path : {Work(), Work() + ".part", stand_in_}) RemoveTree(path);
  } catch (const std::exception&) {  // The next fetch tries again.
  }
}

bool LocalFiles::IsAbandoned(const Record& record) {
  const UniqueFd directory(open(DirectoryFor(record).c_str(), O_RDONLY | O_CLOEXEC));
  return !record.uploaded && directory && flock(directory.get(), LOCK_EX | LOCK_NB) == 0;
}

bool LocalFiles::HasInterruptedApply(const Record& record) {
  const std::string applies = JoinPath(DirectoryFor(record), "applies");
  v1::StoredApply latest;
  latest.set_state(v1::StoredApply::APPLIED);
  for (int number = 1;; ++number) {
    const auto bytes = ReadFile(JoinPath(applies, std::to_string(number)), kMaxApplyBytes);
    if (!bytes || !latest.ParseFromString(*bytes)) break;
  }
  return latest.state() != v1::StoredApply::APPLIED && fs::is_directory(latest.project());
}

bool LocalFiles::Matches(const Record& record, const std::string& project) {
  if (const std::optional<std::string> origin = OriginOf(record); origin == project) return true;
  if (record.commits.empty()) return BaseName(project) == BaseName(record.project);
  return std::ranges::any_of(record.commits, [&](const std::string& commit) {
    return commit.find_first_not_of("0123456789abcdef") == commit.npos &&
           AskGit(project, {"cat-file", "-e", commit});
  });
}

std::string LocalFiles::Base() const { return JoinPath(directory_, "upload"); }
std::string LocalFiles::Work() const { return JoinPath(directory_, "work"); }

void LocalFiles::NoteOrigin(const std::string& project) const {
  WriteFileAtomically(JoinPath(directory_, "origin"), project);
}

void LocalFiles::Remove() const { RemoveTree(directory_); }

void LocalFiles::Fetch(const Cluster& cluster, bool with_ignored) const {
  const std::string pod = ObjectName(record_.name);
  if (!fs::exists(Base())) Download(cluster, pod, {"send-base"}, Base(), "");
  Download(cluster, pod, {with_ignored ? "send-all" : "send-work", record_.remote_project}, Work(),
           Base());
}

std::optional<std::string> LocalFiles::FindProject(const std::string& current) const {
  const bool matches = Matches(record_, current);
  if (matches && !record_.commits.empty()) return current;  // Without git, a match is a guess.
  if (auto origin = OriginOf(record_); origin && fs::is_directory(*origin)) return origin;
  return matches ? std::optional(current) : std::nullopt;
}

void LocalFiles::Seed(const std::string& directory) const {
  pod::WalkTree(Base(), [&](const std::string& path, const struct stat& status) {
    const std::string source = JoinPath(Base(), path);
    const std::string target = JoinPath(directory, path);
    if (IsGitSetting(path, S_ISDIR(status.st_mode))) {
      if (BaseName(path) == "config") WriteFileAtomically(target, kPlainGitConfig, 0644);
      return false;
    }
    if (S_ISDIR(status.st_mode)) return fs::create_directory(target, source);
    fs::copy(source, target, fs::copy_options::copy_symlinks);
    return false;
  });
}

// Not in the state directory, where a review would take every file for a secret.
std::string LocalFiles::MakeStandIn() {
  std::string path = fs::canonical(fs::temp_directory_path()) / "agentjail-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) ThrowErrno("make", path);
  return stand_in_ = path;
}

v1::FetchedSession LocalFiles::Describe(const std::string& project) const {
  v1::FetchedSession fetched;
  fetched.set_id(record_.id);
  fetched.set_base(Base());
  fetched.set_work(Work());
  fetched.set_project(project);
  fetched.set_other_clone(OriginOf(record_) != project && project != stand_in_);
  return fetched;
}

}  // namespace agentjail::cloud
